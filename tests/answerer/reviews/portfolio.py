"""Small contracts, and a stand-in that reads them."""

import re
from collections import Counter

from tests.support.servers import wait_until

NOTICE = {"name": "notice", "type": "duration"}
CAP = {"name": "cap", "type": "money"}
ESCROW = {"name": "escrow", "type": "text"}
RULES = [
    {"name": "Short notice", "severity": "low", "rule": "notice <= '30 days'"},
    {"name": "Escrow", "severity": "high", "rule": "present(escrow)"},
]
KEYS = [
    {"name": "ann", "key": "ann-secret-key", "role": "write", "collections": ["*"]},
    {"name": "bob", "key": "bob-secret-key", "role": "read", "collections": ["*"]},
]
END = {"name": "end", "type": "date"}
DEADLINE = {"name": "deadline", "type": "date", "formula": "end - notice"}
_CLAUSES = {
    "notice": r"\d+ days' notice",
    "cap": r"capped at EUR [\d,]+\d",
    "escrow": r"held by \w+",
    "end": r"runs until \d+ \w+ \d+",
}


def contract(number, days=None, more=""):
    text = (
        f"Contract c{number:04}. It ends on {days or 10 * number + 10} days' notice. It is capped at EUR 5,000. {more}"
    )
    return {"id": f"c{number:04}", "title": f"Supplier {number}", "text": text}


def read(call):
    """Answers for the fields that the prompt asks for."""
    text, asked = " ".join(call.sources.values()), call.prompt.rpartition("</source>")[2]
    tags = []
    for name, clause in _CLAUSES.items():
        if re.search(rf"\b{name}\b", asked):
            found = re.search(clause, text)
            tags.append(f'<field name="{name}">{call.cite(found[0]) if found else "<not_found/>"}</field>')
    return "\n".join(tags)


def name_in(call):
    return re.search(r"Contract (c\d+)", call.prompt)[1]


def paid(model):
    """How often each contract was sent to the model."""
    return Counter(map(name_in, model.calls))


def ended(client, review, **query):
    wait_until(lambda: client.get_review(review.id, limit=0).state != "running", interval=0.1)
    return client.get_review(review.id, **query)


def broken(row):
    return [(violation.name, violation.severity) for violation in row.violations]
