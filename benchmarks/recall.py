"""Recall@5 of `single` and `builtin`, beside LlamaIndex: `python -m benchmarks.recall DATA_FOLDER`.

Starts a retriever and runs each set through `dossier eval` with its defaults. The two policies take turns on each
question, and the time ratio is of their mean latencies. Then LlamaIndex's hybrid retriever (BM25 and dense, 50 each,
fused by RRF) answers the same questions with the same embedder, on its own chunks of the same stored text. It is scored
by the same code, before and after the same reranker reorders its first 20.

The work folder keeps the retriever's data, LlamaIndex's vectors and each set's report, so a second run embeds nothing.
Empty it after a change to reading or chunking. A first full run takes about an hour on two cores.
"""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from benchmarks.recall_baseline import LlamaIndexHybrid
from dossier.api.documents import Document
from dossier.client import Client, pages
from dossier.evaluation.dataset import load_dataset
from dossier.evaluation.gold import answer_key
from dossier.evaluation.report import Report
from dossier.retriever.models.embedder import Embedder
from dossier.retriever.models.reranker import Reranker
from dossier.retriever.models.settings import SearchSettings
from tests.support.processes import DOSSIER, ServiceProcess, environment

TIME_RATIO_AT_MOST, CHUNK_CHARACTERS_AT_MOST = 3, 1_500
COLUMNS = [
    "Set",
    "Questions",
    "LlamaIndex",
    "LlamaIndex, reranked",
    "`single`",
    "`builtin` (95% interval)",
    "Target",
    "Time of `builtin` / `single`",
    "Characters a chunk, Dossier / LlamaIndex",
    "Verdict",
]


@dataclass(frozen=True)
class QuestionSet:
    path: str
    target: float
    limit: int | None = None
    limit_documents: int | None = None
    documents: str | None = None


SETS = {
    "musique": QuestionSet("musique-train", 82),
    "hotpotqa": QuestionSet("hotpotqa-train", 97),
    "2wiki": QuestionSet("2wiki", 97, limit=150),
    "demo": QuestionSet("demo-questions.jsonl", 70, documents="demo"),
    "cuad": QuestionSet("cuad", 80, limit_documents=20),
}


def evaluate(chosen: QuestionSet, arguments: argparse.Namespace, url: str, out: Path) -> Report:
    flags = {
        "--url": url,
        "--out": out,
        "--deadline": 600,
        "--limit": arguments.limit or chosen.limit,
        "--limit-documents": arguments.limit_documents or chosen.limit_documents,
        "--documents": chosen.documents and arguments.data / chosen.documents,
    }
    command = [*DOSSIER, "eval", str(arguments.data / chosen.path), "--json", "--fresh"]
    command += [f"{flag}={value}" for flag, value in flags.items() if value]
    done = subprocess.run(command, cwd=arguments.work, env=environment(), stdout=subprocess.PIPE, check=True)
    return Report.model_validate_json(done.stdout)


def stored_documents(client: Client, collection: str) -> list[Document]:
    listed = pages(client.scope, collections=[collection], limit=200)
    return [document for page in listed for document in page.documents]


def baseline_recall(baseline: LlamaIndexHybrid, path: Path, report: Report, documents: list[Document]) -> list[float]:
    """Fused, and reranked."""
    texts = {document.id: document.text for document in documents}
    asked = {question.id for question in report.questions}
    recalls = [
        [answer_key(task, texts).recall(ranking[:5]) for ranking in baseline.search(task.text, task.scope_doc_id)]
        for task in load_dataset(path).tasks
        if task.id in asked
    ]
    return [100 * mean(column) for column in zip(*recalls, strict=True)]


def row(name: str, report: Report, documents: list[Document], theirs: list[float], their_size: float) -> list[str]:
    single, builtin = (report.policies[policy].metrics for policy in ("single", "builtin"))
    recall, ratio = builtin["recall@5"], builtin["seconds"].value / single["seconds"].value
    size = mean(len(chunk.text) for document in documents for chunk in document.chunks)
    held = {
        "recall": round(100 * recall.value, 6) >= SETS[name].target,
        "time": ratio <= TIME_RATIO_AT_MOST,
        "chunk size": size <= CHUNK_CHARACTERS_AT_MOST,
    }
    missed = ", ".join(what for what, met in held.items() if not met)
    return [
        name,
        str(len(report.questions)),
        *(f"{figure:.1f}" for figure in (*theirs, 100 * single["recall@5"].value)),
        f"{100 * recall.value:.1f} ({100 * recall.low:.0f} to {100 * recall.high:.0f})",
        f"{SETS[name].target:g}",
        f"{ratio:.2f}",
        f"{size:,.0f} / {their_size:,.0f}",
        f"MISSED: {missed}" if missed else "met",
    ]


def main(arguments: argparse.Namespace) -> None:
    arguments.work.mkdir(parents=True, exist_ok=True)
    settings = SearchSettings()
    embedder, reranker = Embedder(settings), Reranker(settings)
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    same_models = settings.model_dump(exclude_unset=True)
    with ServiceProcess("retriever", data_dir=arguments.work / "data", **same_models) as retriever:
        for name in arguments.sets:
            report = evaluate(SETS[name], arguments, retriever.url, arguments.work / name)
            documents = stored_documents(retriever.client, report.collection)
            baseline = LlamaIndexHybrid(documents, embedder, reranker, arguments.work / "llamaindex-vectors")
            theirs = baseline_recall(baseline, arguments.data / SETS[name].path, report, documents)
            their_size = mean(piece.end - piece.start for piece in baseline.pieces.values())
            print(f"| {' | '.join(row(name, report, documents, theirs, their_size))} |", flush=True)


def absolute(path: str) -> Path:
    return Path(path).resolve()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=absolute, help="the folder that holds the sets")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--work", type=absolute, default=Path(tempfile.gettempdir(), "dossier-recall"))
    parser.add_argument("--limit", type=int, help="questions of each set, for a quick try")
    parser.add_argument("--limit-documents", type=int, help="documents of each set, for a quick try")
    main(parser.parse_args())
