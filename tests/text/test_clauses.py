import pytest

from dossier.text.clauses import clause_key, clause_name, lies_in, references


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("under Section 7.2.", ["7.2"]),
        ("Sections 8.1, 8.2 and 9 do not apply", ["8.1", "8.2", "9"]),
        ("Sections 3.1 through 3.3", ["3.1", "3.2", "3.3"]),
        ("Section 4 and 30 days later", ["4"]),
        ("clause 4(a) and (b)", ["4(a)", "4(b)"]),
        ("Section 2. A. and B. of the Agreement", ["2.A", "2.B"]),
        ('Section 2 (titled "Term"), Part B', ["2.B"]),
        ("paragraph (b) of Clause 3 of the Annexure A", ["Annexure A, 3(b)"]),
        ("Exhibit 14, Section 3.2", ["Exhibit 14, 3.2"]),
        ("Section 4.2 of Article IV", ["4.2"]),
        ("Article IV, Section 2", ["Article IV, 2"]),
        ("Section 3, Section 4 and Attachment B", ["3", "4", "Attachment B"]),
        ("Exhibits AA-1 and AA-2; Addendum 2", ["Exhibit AA-1", "Exhibit AA-2", "Addendum 2"]),
        ('SECTION FOUR. § 12a and Exhibit "C"', ["4", "12a", "Exhibit C"]),
        ("this Section shall schedule a part of the Schedule Agreement", []),
    ],
)
def test_references_are_read_as_they_are_drafted(text, numbers):
    assert [number for reference in references(text) for number in reference.numbers] == numbers


@pytest.mark.parametrize(
    ("one", "other"), [("Article IV", "4.0"), ("2.B", "2(b)"), ("3.01(a)", "3.1(a)"), ("Schedule C-l", "SCHEDULE C1")]
)
def test_ways_to_write_one_number_have_one_key(one, other):
    assert clause_key(one) == clause_key(other)


def test_a_clause_lies_in_those_above_it_and_no_others():
    assert lies_in("4.2(a)", "Article IV")
    assert lies_in("Exhibit B, 2.1", "Exhibit B")
    assert not any(lies_in("12.1", outer) for outer in ("1", "12.10", "12.1(a)", "Exhibit 12"))


def test_only_a_bare_number_is_called_a_section():
    assert [clause_name(number) for number in ("7.2", "Annex 1, 3")] == ["Section 7.2", "Annex 1, 3"]
