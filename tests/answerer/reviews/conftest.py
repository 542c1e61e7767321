import uuid

import pytest

from dossier.client import pages
from tests.answerer.reviews.portfolio import ESCROW, KEYS, NOTICE, RULES, contract, ended, read
from tests.standins.messages import MessagesStandin


class Desk:
    """A collection of three contracts, of which the first has an escrow."""

    def __init__(self, services):
        self.retriever, self.answerer, self.model = services
        self.client = self.answerer.client.with_key("ann-secret-key")
        self.collection = uuid.uuid4().hex
        self.model.script(read)
        self.add(contract(0, more="The code is held by Zanzibar."), contract(1), contract(5))

    def add(self, *documents):
        self.client.add_documents(self.collection, documents)

    def start(self, fields=(NOTICE, ESCROW), name="Q1", **options):
        return self.client.create_review(name, fields, **{"collections": [self.collection], "rules": RULES} | options)

    def review(self, *arguments, **options):
        return ended(self.client, self.start(*arguments, **options))

    def again(self, review, **changes):
        self.model.script(read)
        return ended(self.client, self.client.run_review(review.id, **changes))

    def keys(self, review, **query):
        return [row.key for page in pages(self.client.get_review, review.id, limit=2, **query) for row in page.rows]


@pytest.fixture(scope="module")
def services(start_module_retriever, start_module_answerer):
    retriever = start_module_retriever(api_keys=KEYS, local_only_collections=["secret"])
    with MessagesStandin() as model:
        prices = {"answer_input_usd_per_million": 1, "answer_output_usd_per_million": 5}
        yield retriever, start_module_answerer(retriever, **model.settings, **prices, answer_retries=0), model


@pytest.fixture
def desk(services):
    return Desk(services)
