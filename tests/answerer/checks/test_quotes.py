import pytest
from hypothesis import given
from hypothesis import strategies as st

from dossier.answerer.checks.quotes import find_quote


def found(quote, text):
    place = find_quote(quote, text)
    return place and text[slice(*place)]


@pytest.mark.parametrize(
    ("quote", "words"),
    [
        ("net 30 days", "net\u00a030\r\n  days"),
        ('the "Fee" isn\'t due', "the “Fee” isn’t due"),
        ("2024-2026 -- final", "2024–2026—ﬁnal"),
        ("résiliation café", "re\u0301siliation cafe\u0301"),
        ("termination", "termi\u00adnation"),
        ("Payment. Fees are due", "Payment.** Fees are `due"),
        ("|Gold|5%|", "| Gold | 5 % |"),
        ("合同自签署之日起生效", "合同自签署\n之日起生效"),
    ],
)
def test_whitespace_and_typography_are_forgiven_and_the_source_keeps_its_own(quote, words):
    assert found(quote, f"😀 Before. {words} after.") == words


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("shall not be liable", "shall be liable"),
        ("shall be liable", "shall not be liable"),
        ("shall ... be liable", "shall not be liable"),
        ("a fee of $5,000", "a fee of $6,000"),
        ("a fee of 1.500", "a fee of 1,500"),
        ("the company", "the Company"),
        ("notable", "not able"),
        ("15 days", "1 5 days"),
        ("102 m", "10² m"),
        ("23", "2*3"),
        ("cafe", "café"),
        ("lawful to do so", "It is unlawful to do so"),
        ("exclusive licence", "a non‑exclusive licence"),
        ("You can", "You cannot assign"),
        ("You can", "You can’t assign"),
        ("ever be liable", "shall never be liable"),
        ("a", "Fees are due"),
        ("", "anything"),
        (" . ", "a . b"),
    ],
)
def test_any_other_difference_is_not_found(quote, text):
    assert find_quote(quote, text) is None


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("Fees are pay", "Fees are payable"),
        ("ach policy", "Each policy"),
        ("The", "its feesThe fee"),
        ("签署之日", "自签署之日起"),
    ],
)
def test_a_quote_that_changes_no_word_may_end_or_begin_between_letters(quote, text):
    assert found(quote, text) == quote


def test_a_place_that_cuts_into_nothing_is_preferred():
    assert find_quote("5%", "1.5% now, 15% then, 5% later") == (20, 22)


@given(st.lists(st.text("ab1“'-é,", min_size=1, max_size=5).map("x{}x".format), min_size=1, max_size=8), st.data())
def test_a_reflowed_run_of_words_is_found(words, data):
    start = data.draw(st.integers(0, len(words) - 1))
    quote = " ".join(words[start:])
    assert find_quote(quote, found(quote, "\n\t".join(words)))
