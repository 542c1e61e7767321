import pytest

from dossier.text.sentences import sentence_around, split_sentences


@pytest.mark.parametrize(
    "marked",
    [
        "The fee is due.|It is £5.|(No refunds.)|“Why?”|Because.",
        "Acme Corp. (the “Buyer”) and Ebix, Inc. Singapore agree.|So do we.",
        "It is sold to Acme Corp.|The price is fixed.",
        "Mr. J. A. Smith acts for the U.S. Government under Sec. IV, e.g. The Hague's rules.",
        "See Exhibit A.|If it is missing, see Section 4.2.|Customer pays.",
        "It is filed with the SEC.|Buyer pays no. 5 in full.",
        "费用为五元。|不予退款。",
    ],
)
def test_sentences_end_at_stops_but_not_at_abbreviations(marked):
    text = marked.replace("。|", "。").replace("|", " ")
    assert split_sentences(text) == marked.split("|")


@pytest.mark.parametrize(
    ("part", "whole"),
    [
        ("may assign", "Neither party may assign it,\nexcept to Acme Corp. (its parent)."),
        ("Fees are due.", "Fees are due."),
        ("due. Neither", "Fees are due. Neither party may assign it,\nexcept to Acme Corp. (its parent)."),
        ("first", "- the first item"),
        ("second", "- the second"),
    ],
)
def test_a_span_is_widened_to_whole_sentences(part, whole):
    text = (
        "# Terms\nFees are due. Neither party may assign it,\nexcept to Acme Corp. (its parent).\n\n"
        "- the first item\n- the second\n"
    )
    start, end = sentence_around(text, text.index(part), text.index(part) + len(part))
    assert text[start:end] == whole
