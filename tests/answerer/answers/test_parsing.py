import pytest
from hypothesis import given
from hypothesis import strategies as st

from dossier.answerer.answers.parsing import AnswerParser, parse

A, B = '<cite source="1">pay fee</cite>', '<cite source="2">bonus lost</cite>'
TWO = [("Pay the fee.", [1]), ("The bonus is lost.", [2])]
CASES = [
    (f"Pay the fee. {A} The bonus is lost. {B}", TWO),
    (f"Pay the fee {A}. The bonus is lost {B}.", TWO),
    (f"Pay the fee.{A}The bonus is lost.{B}", TWO),
    (f"Pay the fee ({A}). The bonus is lost [{B}].", TWO),
    (f"Pay the fee.\n{A}\n\nThe bonus is lost.\n> {B}\n", TWO),
    (f"- Pay the fee. {A}\n- The bonus is lost. {B}", TWO),
    (f"1. **Pay** the fee {A}.\r\n2. The bonus is lost [2] {B}.", TWO),
    (
        f"## Answer\n\nHere is what applies:\n\n* Pay the fee. {A}\n\n---\n\n* The bonus is lost. {B}",
        [("Answer: Here is what applies: Pay the fee.", [1]), TWO[1]],
    ),
    (f"<think>I could say {B}</think><answer>Pay the\nfee. {A} The bonus is lost. {B}</answer>", TWO),
    ("Pay the fee. <cite source='1'>x</cite> The bonus is lost. <CITE id=2>y", TWO),
    (f"Pay the fee. {A}{B}", [("Pay the fee.", [1, 2])]),
    (f"Pay the fee {A}, {B} and {A}.", [("Pay the fee.", [1, 2, 1])]),
    (f"Pay the fee. {A}\n{B}", [("Pay the fee.", [1, 2])]),
    (f"Pay the fee {A}, or the bonus is lost {B}.", [("Pay the fee, or the bonus is lost.", [1, 2])]),
    (f"The fee {A} is due. The bonus is lost {B}.", [("The fee is due.", [1]), ("The bonus is lost.", [2])]),
    (f"The clause says: {A}.", [("The clause says: “pay fee”.", [1])]),
    (f"No.\n\nThe bonus is lost. {B}", [("No. The bonus is lost.", [2])]),
    (f"Nein.\n\nDer Bonus verfällt. {B}", [("Nein. Der Bonus verfällt.", [2])]),
    (f"Pay the fee. {A} <search>bonus</search>", [TWO[0]]),
    (f"A fee must be paid. It is due now. {A}", [("A fee must be paid. It is due now.", [1])]),
    (f"You also get a pony. Pay the fee. {A}", [("You also get a pony. Pay the fee.", [1])]),
    (f"Pay the fee. {A} You also get a pony.", [("Pay the fee.", [1]), ("You also get a pony.", [])]),
    (f"You owe $900 because:\n- Pay the fee. {A}", [("You owe $900 because: Pay the fee.", [1])]),
    (f"Fees are < 5 and R&amp;D pays [30] days later. {A}", [("Fees are < 5 and R&D pays (30) days later.", [1])]),
    ("Here is what applies:", [("Here is what applies:", [])]),
    ("Pay the fee. <cite sour", [("Pay the fee.", [])]),
    (f"```xml\nPay the fee. {A}\n```", [("Pay the fee.", [1])]),
    ("\n\n", []),
]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_claims_are_read_however_the_model_lays_them_out(text, expected):
    statements, _ = parse(text)
    assert [(each.text, [cite.source for cite in each.cites]) for each in statements] == expected


def test_a_conflict_is_one_statement_across_its_sentences():
    statements, _ = parse(f"Pay. {A}\n\n<conflict>One says pay. {A} The other says no. {B}</conflict> Pay now. {A}")
    assert [(each.conflict, len(each.cites)) for each in statements] == [(False, 1), (True, 2), (False, 1)]
    assert statements[1].text == "One says pay. The other says no."


def test_worked_out_values_stay_in_the_text_and_are_listed():
    [statement], _ = parse(f"That makes <derived>90 days</derived> in all. {A}")
    assert (statement.text, statement.derived) == ("That makes 90 days in all.", ("90 days",))


@pytest.mark.parametrize(
    ("tag", "missing"),
    [("<not_found>the\ncap</not_found>", ["the cap"]), ("<not_found/>", []), ("<not_found>None.</not_found>", [])],
)
def test_what_is_missing_is_no_claim(tag, missing):
    statements, parser = parse(f"Pay the fee. {A} {tag}")
    assert (len(statements), parser.missing, parser.reported_missing) == (1, missing, True)


def test_a_claim_is_ready_as_soon_as_the_next_begins():
    parser = AnswerParser()
    assert parser.feed(f"Pay the fee. {A} ") == []
    assert [each.text for each in parser.feed("The")] == ["Pay the fee."]


PIECES = [
    A,
    B,
    "Pay",
    "fee",
    " ",
    " ",
    ".",
    ",",
    "\n",
    "- ",
    ":",
    "and ",
    "<",
    ">",
    "**",
    "5",
    ")",
    "<cite>",
    "</cite>",
]
PIECES += ["<derived>", "</derived>", "<conflict>", "</conflict>", "<not_found>", "</not_found>", "<think>", "\x01"]
PIECES += ["<search>", "</think>", '<cite source="', '"', "<ci", "/>"]


@given(st.sampled_from([text for text, _ in CASES]) | st.lists(st.sampled_from(PIECES)).map("".join), st.integers(1, 9))
def test_the_size_of_the_pieces_changes_nothing(text, size):
    parser = AnswerParser()
    streamed = [each for start in range(0, len(text), size) for each in parser.feed(text[start : start + size])]
    assert streamed + parser.close() == parse(text)[0]
