import pytest
import re2

from dossier.text.definitions import definition_pattern, definitions


@pytest.mark.parametrize(
    "text",
    [
        '"Key Facility" means a plant.',
        "1.4 “Key Facility” shall have the meaning given in the lease.",
        "**Key Facility** refers to a plant.",
        '"Key Facility" or "Site" means a plant.',
        "(c) Key Facility means a plant.",
        '"Key Facility": a plant.',
    ],
)
def test_grep_and_the_reader_agree_on_the_ways_to_define_a_term(text):
    assert [definition.term for definition in definitions(text)] == ["Key Facility"]
    assert re2.search(definition_pattern(["Other Term", "Key Facilities"]), text)


def test_a_use_is_not_a_definition():
    text = "The Key Facility is closed on Sundays."
    assert not definitions(text)
    assert not re2.search(definition_pattern(["Key Facility"]), text)


def test_a_definition_ends_where_the_next_begins():
    found = definitions('"Day" means a weekday. "Site" means the plant.\n\nFees are due monthly.')
    assert [definition.text for definition in found] == ['"Day" means a weekday.', '"Site" means the plant.']
