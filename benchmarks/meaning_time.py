"""The time that the check of meaning adds to an answer: `python -m benchmarks.meaning_time`.

A scripted writer gives four faithful claims about a short agreement. Two pairs of real services take turns, one with
the entailment model and one without. A writer that takes no time shows the whole cost of the checks, and one that
writes at a model's pace shows how much of it the writing hides.
"""

import argparse
import tempfile
import threading
from contextlib import ExitStack
from functools import partial
from statistics import median

from benchmarks.answerer import cpu_seconds
from benchmarks.figures import row, timed
from dossier.client import Client
from dossier.retriever.models.settings import SearchSettings
from tests.answerer.checks.northwind import CAP, DOCUMENTS, INDEMNITY, INTEREST, TERMINATION
from tests.standins.messages import Call, MessagesStandin, Reply
from tests.support.processes import ServiceProcess

CLAIMS = {
    "Northwind can end the agreement without cause on 30 days' written notice.": TERMINATION,
    "Overdue sums carry interest of 4% a year over the base rate.": INTEREST,
    "Brightline covers third-party infringement claims, unless they come from Northwind's changes.": INDEMNITY,
    "Liability is generally capped at EUR 500,000 for each side.": CAP,
}
CHARACTERS_PER_TOKEN = 4


def write(call: Call, tokens_per_s: float | None) -> Reply:
    pieces: list[str | threading.Event] = []
    seconds = 0.0
    for claim, quote in CLAIMS.items():
        # The first word of a claim tells the parser that the one before it has all its cites.
        first, _, rest = f"{claim} {call.cite(quote)} ".partition(" ")
        seconds += len(first + rest) / CHARACTERS_PER_TOKEN / tokens_per_s if tokens_per_s else 0
        written = threading.Event()
        threading.Timer(seconds, written.set).start()
        pieces += [f"{first} ", written, rest]
    return Reply(pieces)


def ask(client: Client) -> None:
    response = client.answer("What are the main terms?", document_ids=["msa"], policy="single", top_k=30)
    assert len(response.claims) == len(CLAIMS), response.answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=SearchSettings.model_fields["entailment_model"].default)
    parser.add_argument("--tokens-per-s", type=float, default=50, help="the writer's pace")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    with ExitStack() as running:
        model, clients = running.enter_context(MessagesStandin()), []
        for name in ("off", options.model):
            folder = running.enter_context(tempfile.TemporaryDirectory())
            retriever = ServiceProcess("retriever", data_dir=folder, entailment_model=name, rerank_depth=0)
            running.enter_context(retriever).client.add_documents("default", DOCUMENTS)
            answerer = ServiceProcess("answerer", retriever_url=retriever.url, **model.settings)
            clients.append(running.enter_context(answerer).client)
        paces = {"at once": None, f"at {options.tokens_per_s:g} tokens a second": options.tokens_per_s}
        idle = cpu_seconds(retriever.process.pid)
        for title, pace in paces.items():
            model.script(partial(write, tokens_per_s=pace))
            runs = [[timed(partial(ask, client)) / 1000 for client in clients] for _ in range(options.runs)]
            unchecked, checked = map(median, zip(*runs, strict=True))
            row(f"written {title}: seconds without the check", unchecked)
            row(f"written {title}: seconds that the check adds", checked - unchecked)
            row(f"written {title}: with the check / without", checked / unchecked)
        claims = len(paces) * options.runs * len(CLAIMS)
        row("the retriever's CPU seconds for a claim", (cpu_seconds(retriever.process.pid) - idle) / claims)


if __name__ == "__main__":
    main()
