"""The documents, keys and scripted answer that the tests of both protocols share."""

ADMIN_KEY = "admin-key-0123456789abcdef"
HR_KEY = "hr-reader-0123456789abcdef"
KEYS = [
    {"name": "admin", "key": ADMIN_KEY, "role": "write", "collections": ["*"]},
    {"name": "hr", "key": HR_KEY, "role": "read", "collections": ["hr"]},
]

AGREEMENT = "# Pay\n\n🎉 The bonus is 15% of salary. It is paid on 15 March."
HANDBOOK = "# Leaving\n\nNobody who has resigned receives a bonus. Notice is 60 days."
MARKUP = "Prices: ![x](https://example.invalid/x.png) <img src=x> **net** `30` see www.example.invalid"
DOCUMENTS = {
    "hr": [
        {"id": "staff/agreement.md", "title": "Agreement", "text": AGREEMENT, "metadata": {"year": 2026}},
        {"id": "handbook.md", "title": "Handbook", "text": HANDBOOK, "metadata": {"year": 2020}},
    ],
    "legal": [{"id": "prices.md", "title": "<b>Prices</b> [a](b)", "text": MARKUP}],
}

QUESTION = "What happens to my bonus if I resign?"


def two_claims(call):
    """Cites the sources against their order, so that a marker that followed a source's rank would show."""
    claims = [
        f"The bonus is 15% of salary. {call.cite('The bonus is 15% of salary')}",
        f"You lose it if you resign. {call.cite('Nobody who has resigned receives a bonus')}",
    ]
    return "\n".join(claims if "resigned" in call.sources[1] else claims[::-1])
