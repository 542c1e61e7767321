import pytest

from dossier.retriever.corpus.chunk import Chunk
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


def chunk(title):
    return Chunk(title, "c", title, "v", 1, "text", 0, 4, 1, title, title)


def test_the_words_that_name_a_document_leave_the_topic_and_favour_that_document():
    named, sibling, other = chunk("Acme Supply Agreement"), chunk("Birch Supply Agreement"), chunk("Leave policy")

    setting = find_setting("Under the Acme supply agreement, can I leave early?", [sibling, other, named])

    assert setting.topic == "can I leave early?"
    assert setting.fit(named) == pytest.approx(1)
    assert 0 == setting.fit(other) < setting.fit(sibling) < 1
