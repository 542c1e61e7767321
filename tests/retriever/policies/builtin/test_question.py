import pytest

from dossier.retriever.index.chunk import Chunk
from dossier.retriever.policies.builtin.question import find_setting, parts


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who signs, and when is it due?", ["Who signs", "when is it due?"]),
        ("I moved. Who pays? Is there a cap?", ["Who pays?", "Is there a cap?"]),
        ("If I resign, what is paid and how long do I stay?", ["If I resign, what is paid", "how long do I stay?"]),
        ("Who pays, how much is due, and can I refuse?", ["Who pays", "how much is due", "can I refuse?"]),
        ("If I resign, what happens to my bonus?", []),
        ("What are the terms and conditions of sale?", []),
        ("notice period", []),
    ],
)
def test_a_question_splits_only_between_things_that_it_asks(question, expected):
    assert parts(question) == expected


def chunk(title, text="text"):
    return Chunk(title, "c", title, "v", 1, text, 0, len(text), 1, title, title)


def test_the_words_that_name_a_document_leave_the_topic_and_favour_that_document():
    named, sibling, other = chunk("Acme Supply Agreement"), chunk("Birch Supply Agreement"), chunk("Leave policy")

    setting = find_setting("Under the Acme supply agreement, can I leave early?", [sibling, other, named])

    assert setting.topic == "can I leave early?"
    assert setting.fit(named) == pytest.approx(1)
    assert 0 == setting.fit(other) < setting.fit(sibling) < 1


PREAMBLE = (
    "THIS AGREEMENT is made BY AND\nBETWEEN: (1) ACME MARINE, INC., a Delaware company, and (2) Fjord AS, of Oslo."
)


@pytest.mark.parametrize(
    ("question", "topic", "fit"),
    [
        ("Which law governs in our contract with Acme Marine?", "Which law governs ?", 1),
        ("Fjord: who pays?", "who pays?", 1),
        ("Can we sue in Delaware?", "Can we sue in Delaware?", 0),
    ],
)
def test_a_party_names_a_document_and_its_address_does_not(question, topic, fit):
    contract = chunk("scan_1.pdf", PREAMBLE)

    setting = find_setting(question, [chunk("scan_2.pdf"), contract])

    assert (setting.topic, setting.fit(contract)) == (topic, pytest.approx(fit))
