"""Whether `absent` can be trusted, on ContractNLI: `python -m benchmarks.absence DATA_FOLDER`.

Starts a real retriever and a real answerer, and asks each question about its own NDA at `top_k` 1. The answer model
is a stand-in that knows the labelled evidence: it cites a span that stands whole in its prompt, and else reports that
it found nothing. So this measures the search and the full read, and says nothing about a real model's reading.
"Retrieval alone" is the first prompt, which holds only the search's result.

The work folder keeps the retriever's data, so a second run embeds nothing. Most of the time goes to the reranker;
`--rerank-depth 0` takes it out, which changes only what retrieval alone misses.
"""

import argparse
import html
import json
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.figures import row
from dossier.client import Client
from tests.standins.messages import Call, MessagesStandin
from tests.support.processes import ServiceProcess

COLLECTION = "contractnli"
Question = dict[str, Any]


def read_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def spans(question: Question) -> list[str]:
    return [evidence["quote"].strip() for evidence in question["metadata"]["evidence"]]


class Writer:
    def __init__(self, questions: list[Question]) -> None:
        self.evidence = {(each["metadata"]["scope_doc_id"], each["text"]): spans(each) for each in questions}

    def __call__(self, call: Call) -> str:
        document = re.search(r' document="([^"]*)"', call.prompt)
        question = re.search(r"<question>(.*)</question>", call.prompt, re.DOTALL)
        assert document
        assert question
        cites = filter(None, map(call.cite, self.evidence[document[1], html.unescape(question[1])]))
        return next((f"The agreement covers this. {cite}" for cite in cites), "<not_found>the clause</not_found>")


def ask(client: Client, question: Question, top_k: int) -> tuple[bool, str, bool]:
    """Whether it has evidence, its status, and whether the search alone missed that evidence."""
    scope = [question["metadata"]["scope_doc_id"]]
    response = client.answer(
        question["text"], collections=[COLLECTION], document_ids=scope, top_k=top_k, policy="single", deadline_s=600
    )
    found = any(span in result.text for span in spans(question) for result in response.retrieval.results)
    return not question["metadata"]["absent"], response.status, not found


def report(outcomes: list[tuple[bool, str, bool]]) -> None:
    evident = Counter(status for has_evidence, status, _ in outcomes if has_evidence)
    absent = Counter(status for has_evidence, status, _ in outcomes if not has_evidence)
    missed = sum(has_evidence and missed for has_evidence, _, missed in outcomes)
    print(f"With evidence: {dict(evident)}. Without: {dict(absent)}.")
    row(f"Of {evident.total()} with evidence, ended as absent", evident["absent"], at_most=0)
    row(f"Of {absent.total()} without evidence, did not end as absent", absent.total() - absent["absent"], at_most=0)
    row(f"Retrieval alone missed {missed} of {evident.total()}, in per cent", 100 * missed / evident.total())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds contractnli-dev")
    parser.add_argument("--documents", type=int, help="only the first of the 61")
    parser.add_argument("--top-k", type=int, default=1)
    parser.add_argument("--rerank-depth", type=int)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "dossier-bench-absence")
    options = parser.parse_args()

    folder = options.data / "contractnli-dev"
    texts = {each["_id"]: each["text"] for each in read_lines(folder / "corpus.jsonl")[: options.documents]}
    questions = [each for each in read_lines(folder / "queries.jsonl") if each["metadata"]["scope_doc_id"] in texts]
    search = {} if options.rerank_depth is None else {"rerank_depth": options.rerank_depth}
    with (
        MessagesStandin(Writer(questions)) as model,
        ServiceProcess("retriever", data_dir=options.work.resolve(), **search) as retriever,
        # Small windows, so that most NDAs take several.
        ServiceProcess("answerer", retriever_url=retriever.url, read_window_tokens=2_000, **model.settings) as answerer,
        ThreadPoolExecutor(4) as pool,
    ):
        retriever.client.add_documents(COLLECTION, [{"id": name, "text": text} for name, text in texts.items()])
        report(list(pool.map(lambda question: ask(answerer.client, question, options.top_k), questions)))


if __name__ == "__main__":
    main()
