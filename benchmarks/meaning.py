"""The check of meaning, through `/answer`: `python -m benchmarks.meaning {claims,contractnli} DATA_FOLDER`.

A real retriever and answerer run with their defaults and no judge. A scripted writer gives each labelled claim with its
quotes, and stands by it in the repair round.

- `claims` are those of claims.jsonl, on the contracts of `cuad`.
- `contractnli` takes each hypothesis as a claim and its evidence as the quotes. It is misleading where it is labelled a
  contradiction.

`--every` and `--first` take a part of the documents by their numbers. The work folder keeps the retriever's data.
"""

import argparse
import json
import re
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import row
from dossier.api import limits
from dossier.api.answer import Claim
from dossier.client import Client
from dossier.evaluation.beir import read_corpus
from dossier.retriever.models.settings import SearchSettings
from tests.standins.messages import Call, MessagesStandin
from tests.support.processes import ServiceProcess

FAITHFUL = "faithful"
OUTCOMES = ("supported", "unchecked", "doubtful", "failed")


@dataclass(frozen=True)
class Case:
    document: str
    kind: str
    question: str
    claim: str
    quotes: tuple[str, ...]

    def write(self, call: Call) -> str:
        """The claim, once the prompt shows every quote. An answerer that is told `not_found` reads on."""
        cites = []
        for quote in self.quotes:
            words = re.compile(r"\s+".join(map(re.escape, quote.split())))
            if not (found := next(filter(None, map(words.search, call.sources.values())), None)):
                return "<not_found>what was asked</not_found>"
            cites.append(call.cite(found[0]))
        return f"{self.claim} {''.join(cites)}"


def records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_cases(name: str, data: Path) -> tuple[Path, list[Case]]:
    """With the folder of their documents."""
    if name == "claims":
        lines = records(data / "claims.jsonl")
        return data / "cuad", [Case(c["doc_id"], c["kind"], c["question"], c["claim"], (c["quote"],)) for c in lines]
    folder, kinds, cases = data / "contractnli-dev", {"Entailment": FAITHFUL, "Contradiction": "contradiction"}, []
    for query in records(folder / "queries.jsonl"):
        labels = query["metadata"]
        if kind := kinds.get(labels["answer"]):
            quotes = tuple(span["quote"] for span in labels["evidence"])
            cases.append(Case(labels["scope_doc_id"], kind, labels["category"], query["text"], quotes))
    return folder, cases


def ask(client: Client, model: MessagesStandin, case: Case) -> Claim | None:
    """None where no prompt held all its quotes whole."""
    model.script(case.write)
    response = client.answer(
        case.question, document_ids=[case.document], policy="single", top_k=limits.TOP_K, deadline_s=300
    )
    return next(iter(response.claims), None)


def report(counts: dict[str, Counter[str]]) -> None:
    print(f"\n{'':<24}" + "".join(f"{outcome:>11}" for outcome in OUTCOMES))
    for kind, each in sorted(counts.items()):
        print(f"{kind:<24}" + "".join(f"{each[outcome]:>11}" for outcome in OUTCOMES))
    faithful = counts[FAITHFUL]
    misleading = sum((each for kind, each in counts.items() if kind != FAITHFUL), Counter[str]())

    def share(each: Counter[str], outcome: str) -> float:
        return 100 * each[outcome] / max(each.total(), 1)

    row("misleading and not supported, in per cent", 100 - share(misleading, "supported"), at_least=85)
    row("faithful and not supported, in per cent", 100 - share(faithful, "supported"), at_most=10)
    row("faithful and failed, in per cent", share(faithful, "failed"), at_most=3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=["claims", "contractnli"])
    parser.add_argument("data", type=Path, help="the folder that holds claims.jsonl, cuad and contractnli-dev")
    parser.add_argument("--every", type=int, default=1, help="take every Nth document")
    parser.add_argument("--first", type=int, default=0, help="the remainder of the documents' numbers")
    parser.add_argument("--model", default=SearchSettings.model_fields["entailment_model"].default)
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "dossier-bench-meaning")
    parser.add_argument("--show-errors", action="store_true", help="print each claim that was judged wrongly")
    options = parser.parse_args()

    folder, cases = read_cases(options.set, options.data)
    cases = [case for case in cases if int(re.sub(r"\D", "", case.document)) % options.every == options.first]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with (
        MessagesStandin() as model,
        # The order of the passages makes no difference here, so nothing is reranked.
        ServiceProcess(
            "retriever", data_dir=options.work.resolve(), entailment_model=options.model, rerank_depth=0
        ) as retriever,
        ServiceProcess("answerer", retriever_url=retriever.url, **model.settings) as answerer,
    ):
        for document in read_corpus(folder):
            if any(case.document == document.id for case in cases):
                retriever.client.add_documents("default", [document])
        for case in cases:
            if not (claim := ask(answerer.client, model, case)):
                print(f"  left out, since a quote lies across two passages: {case.document}: {case.claim}")
                continue
            counts[case.kind][claim.support if claim.checks_passed else "failed"] += 1
            if options.show_errors and (claim.support == "supported") != (case.kind == FAITHFUL):
                print(f"  {case.document}, {case.kind}: {case.claim} {[each.code for each in claim.findings]}")
    report(counts)


if __name__ == "__main__":
    main()
