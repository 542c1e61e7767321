"""A small corpus, and the fixtures of the tests that ask about it through HTTP."""

import json

import pytest

from tests.standins.messages import MessagesStandin

ACME = """# Acme Services Agreement

## 1 Term

This Agreement starts on 1 March 2025 and ends on February 28, 2027.

## 2 Termination

Either party may terminate for convenience on sixty (60) days' written notice.

## 3 Liability

The Supplier shall be liable for direct losses, up to a cap of $1.5 million.

## 4 Fees

### 4.2 Plans

| Plan | Seats | Monthly fee (EUR) |
|---|---|---|
| Basic | 10 | 1,200 |
| Premium | 50 | 4,800 |

## 5 Law

The laws of the State of Delaware govern. The licence is non-exclusive.

## 6 Miscellaneous

The Customer's mascot may visit the canteen.
"""
GLOBEX = ACME.replace("Acme", "Globex").replace("$1.5 million", "$2.5 million").replace("sixty (60)", "thirty (30)")
DOCUMENTS = [
    {"id": "acme", "title": "Acme MSA", "text": ACME, "metadata": {"vendor": "Acme"}},
    {"id": "globex", "title": "Globex MSA", "text": GLOBEX, "metadata": {"vendor": "Globex"}},
]
NOTICE = "sixty (60) days' written notice"
NOT_FOUND = "<not_found>what was asked</not_found>"


@pytest.fixture(scope="module")
def retriever(start_module_retriever):
    service = start_module_retriever()
    service.client.add_documents("default", DOCUMENTS)
    return service


@pytest.fixture(scope="module")
def _module_model():
    with MessagesStandin() as standin:
        yield standin


@pytest.fixture
def model(_module_model):
    _module_model.script()
    return _module_model


@pytest.fixture(scope="module")
def answerer(start_module_answerer, retriever, _module_model):
    """Its windows hold about two passages."""
    prices = {"answer_input_usd_per_million": 3, "answer_output_usd_per_million": 15}
    return start_module_answerer(
        retriever, **_module_model.settings, **prices, answer_retries=0, read_window_tokens=200
    )


def ask(service, query="How much notice ends the agreement?", **options):
    return service.client.answer(query, **{"policy": "single", "document_ids": ["acme"], **options})


def says(template, **quotes):
    """A step of the stand-in, where `{name}` is a cite of that quote. It finds only what is in its prompt."""

    def step(call):
        cites = {name: call.cite(quote) for name, quote in quotes.items()}
        return template.format(**cites) if all(cites.values()) else NOT_FOUND

    return step


def events(response):
    frames = [frame.split("\n") for frame in response.text.split("\n\n") if frame.startswith("event: ")]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in frames]
