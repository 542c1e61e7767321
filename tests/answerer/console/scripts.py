"""What the two scripted models do with the question about the documents in `examples/`."""

from tests.standins.vllm import by_turn, thinking, together, tool

QUESTION = "If an employee resigns tomorrow, what happens to their bonus?"
PAYMENT = "only if the Employee is in Good Standing on that day"
NOTICE = "The Notice Period starts on the day that the Company receives the resignation"
STANDING = "Good Standing ends on the first day of a Notice Period"

_REASONS = {
    "paid on 15 March": "Makes the bonus depend on Good Standing on the day of payment.",
    "may resign at any time": "Says when the Notice Period starts.",
    "Good Standing ends": "Defines Good Standing, which a Notice Period ends.",
}

first_searches = together(
    ("search_corpus", {"query": "conditions for payment of the annual bonus"}),
    ("search_corpus", {"query": "employee resignation and notice"}),
    reasoning="Two needs: when the bonus is payable, and what resigning sets off.",
)
_follow_the_term = together(
    ("grep_corpus", {"pattern": "Good Standing"}),
    reasoning="The bonus depends on Good Standing, which the agreement does not define.",
)


def _prune(call):
    unrelated = [id for id, text in call.shown.items() if not any(words in text for words in _REASONS)]
    return tool("prune_chunks", {"chunk_ids": unrelated}, "These do not bear on the question.")


def _select(call):
    entries = "".join(
        f"<Document id={call.id_of(words)}><Justification>{reason}</Justification></Document>"
        for words, reason in _REASONS.items()
    )
    return f"{thinking('The three clauses form a chain.')}<|channel|>final<|message|>{entries}<|return|>"


episode = by_turn(first_searches, _follow_the_term, _prune, _select)


def three_claims(call):
    return (
        f"The employee loses the bonus: it is paid only to someone who is in Good Standing on the day of payment. "
        f"{call.cite(PAYMENT)}\n"
        f"Resigning starts a Notice Period on the day that the Company receives the resignation. {call.cite(NOTICE)}\n"
        f"Good Standing ends on the first day of that period. {call.cite(STANDING)}"
    )
