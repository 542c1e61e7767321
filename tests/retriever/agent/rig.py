"""A real retriever with a small corpus, in front of a scripted model."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from prometheus_client import REGISTRY

QUERY = "If I resign tomorrow, do I keep my bonus?"
DOCUMENTS = {
    "bonus": "The annual bonus is paid on 15 March to staff who are in Good Standing on that day.",
    "notice": "The Employee may resign on 60 days' written notice.",
    "standing": "An employee who has given notice is no longer in Good Standing.",
    "parking": "Parking permits are renewed each January.",
}
TOPICS = ["anchor", "barrel", "candle", "dolphin", "engine", "falcon", "glacier", "harbour"]


def manual(topics=TOPICS, sentences=22):
    """A document with a chunk of about 250 tokens for each topic."""
    return "\n\n".join(
        f"## {topic.title()}\n\n" + " ".join(f"Rule {n} about the {topic} applies every day." for n in range(sentences))
        for topic in topics
    )


def metric(name, **labels):
    return REGISTRY.get_sample_value(name, labels) or 0


def ids(response):
    return [result.document_id for result in response.results]


def codes(response):
    return [warning.code for warning in response.warnings]


@contextmanager
def hanging_up(rig, **fields):
    """A request whose client leaves at the end of the block."""
    with closing(HTTPConnection("127.0.0.1", rig.service.port)) as connection:
        body = json.dumps({"query": QUERY, "deadline_s": 3_000} | fields)
        connection.request("POST", "/retrieve", body, {"Content-Type": "application/json"})
        yield


class Rig:
    def __init__(self, start, vllm, documents=DOCUMENTS, **settings):
        self.vllm = vllm
        self.service = start(**vllm.settings | settings)
        self.client, self.http = self.service.client, self.service.http
        if documents:
            self.add(documents)

    def add(self, documents, collection="default", **fields):
        self.client.add_documents(collection, [{"id": id, "text": text, **fields} for id, text in documents.items()])

    def ask(self, *steps, query=QUERY, **fields):
        """Play `steps` as the model's turns. The deadline is one that no test machine meets."""
        self.vllm.play(*steps)
        return self.client.retrieve(query, **{"cache": False, "deadline_s": 3_000} | fields)

    def turns(self, response):
        return self.client.get_trace(response.trace_id).turns
