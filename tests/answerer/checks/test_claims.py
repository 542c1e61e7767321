import pytest

from dossier.answerer.checks.claims import check_claim
from dossier.answerer.checks.verdict import Cite, Statement
from dossier.answerer.evidence.tags import escape
from dossier.api.retrieve import Result

TEXT = "Interest is 1.5% a month. Notice is sixty (60) days. Acme shall not assign. "
TEXT += "R&D may spend <$1.5 million &amp; more."


def verdict(text, *quotes, given=(), source=1, passage=TEXT, **statement):
    result = Result(chunk_id="c", collection="c", document_id="d", version="v", start=0, end=len(passage), text=passage)
    cites = tuple(Cite(source, quote) for quote in quotes)
    return check_claim(Statement(text, cites, **statement), {1: result}, given)


def problems(*arguments, **options):
    return list(verdict(*arguments, **options).problems)


@pytest.mark.parametrize(
    ("claim", "quote"),
    [
        ("Notice is 60 days.", "Notice is sixty (60) days"),
        ("Notice is 60 days.", "“Notice is sixty (60) days”"),
        ("Interest is 1.5%.", "Interest is 1.5%."),
        ("The cap is USD 1,500,000.", escape("R&D may spend <$1.5 million &amp; more")),
        ("The cap is USD 1,500,000.", "R&D may spend <$1.5 million &amp; more"),
        ("The cap is USD 1,500,000.", "R&amp;D may spend &lt;$1.5 million"),
        ("Acme may not assign.", "Acme shall not assign"),
    ],
)
def test_a_faithful_claim_passes(claim, quote):
    assert problems(claim, quote) == []


@pytest.mark.parametrize(
    ("claim", "quote"),
    [("Notice is 60 months.", "sixty (60) days"), ("Interest is 5%.", "5% a month"), ("It is 60 days.", "Notice is")],
)
def test_a_value_must_stand_whole_in_the_quote(claim, quote):
    assert problems(claim, quote) == ["value_not_in_quote"]


def test_a_value_from_the_question_or_marked_as_worked_out_is_allowed():
    claim = "45 days is too short by 15 days."
    assert problems(claim, "sixty (60) days", given=["Is 45 days enough?"]) == ["value_not_in_quote"]
    assert problems(claim, "sixty (60) days", given=["Is 45 days enough?"], derived=("15 days",)) == []


@pytest.mark.parametrize("source", [2, 0, None])
def test_a_source_that_was_not_given_is_unknown(source):
    assert problems("Notice is needed.", "Notice is", source=source) == ["unknown_source"]


def test_one_bad_quote_fails_a_claim_that_also_has_a_good_one():
    assert problems("Notice is needed.", "Notice is", "Notice is not") == ["quote_not_found"]


def test_a_claim_without_a_cite_is_uncited():
    assert problems("You keep the bonus.") == ["uncited"]


def test_a_conflict_needs_two_different_quotes():
    assert problems("They disagree.", "Notice is", "Notice is", conflict=True) == ["uncited"]


@pytest.mark.parametrize("quote", ["is", "shall not", "a"])
def test_a_quote_of_only_the_commonest_words_is_no_citation(quote):
    assert problems("Acme keeps the rights.", quote) == ["uncited"]
    assert problems("They disagree.", quote, "Notice is", conflict=True) == ["uncited"]
    beside_another = verdict("Acme keeps the rights.", quote, "Acme shall not assign")
    assert beside_another.passed
    assert [each.text for each in beside_another.quotes] == ["Acme shall not assign"]


@pytest.mark.parametrize(("quote", "after"), [("Delaware", " |"), ("No", " |"), ("| No |", " |"), ("US", "\n")])
def test_a_short_quote_passes_as_a_whole_entry(quote, after):
    passage = "No US fee is due.\nRegion: US\n\n| Law | Renews |\n|---|---|\n| Delaware | No |"
    found = verdict("That is the entry.", quote, passage=passage)
    assert found.passed
    assert passage.startswith(after, found.quotes[0].end)


def test_the_model_is_told_that_a_source_contradicts_itself():
    [failure] = verdict("Notice is 60 days.", "thirty (60) days", passage="Give thirty (60) days' notice.").failures
    assert failure.code == "value_not_in_quote"
    assert "30 against 60" in failure.reason
