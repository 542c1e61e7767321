"""What a review adds to its model's time: `python -m benchmarks.review`.

Real `dossier retriever` and `dossier answerer` processes review small contracts for three fields, of which one is
absent. A simulated model takes a fixed time for each call, of which a row has two: its reading and the judge's. Its own
time is that time, for all the calls, divided by the calls that may be open at once. Memory is the answerer's peak
resident size, from /proc. With `--order-forms`, a review of one master agreement's order forms is only estimated.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta

from benchmarks.answerer import cpu_seconds, peak_megabytes
from benchmarks.figures import row, timed
from tests.answerer.reviews.portfolio import CAP, ESCROW, NOTICE, RULES, contract, read
from tests.standins.messages import Call, MessagesStandin, rules
from tests.support.processes import ServiceProcess

PARALLEL_CALLS = 8
_PARTIES = 'between Alder Foods, Inc. ("Buyer") and Birch Packaging LLC ("Seller")'
_MASTER = f"MASTER SUPPLY AGREEMENT\n\nThis Agreement is made as of March 1, 2020 {_PARTIES}.\n\n1. The cap is $500."
_ORDER = (
    "ORDER FORM {0}\n\nThis Order Form is made as of {1} under the Master Supply Agreement dated March 1, 2020 "
    f"{_PARTIES}.\n\n1. Buyer orders {{0}} pumps."
)


def estimate_order_forms(answerer: ServiceProcess, documents: int) -> None:
    client = answerer.client
    client.add_documents("default", [{"id": "master", "text": _MASTER}])
    days = (date(2020, 3, 2) + timedelta(days=number) for number in range(documents))
    orders = [{"id": f"order{number}", "text": _ORDER.format(number, day)} for number, day in enumerate(days)]
    for start in range(0, documents, 500):
        client.add_documents("default", orders[start : start + 500])
    memory = peak_megabytes(answerer.process.pid)
    estimate = client.estimate_review([CAP])
    row("Tokens for one row", estimate.input_tokens / estimate.rows)
    row("Growth of the answerer's peak memory, in MB", peak_megabytes(answerer.process.pid) - memory)


def measure(answerer: ServiceProcess, retriever: ServiceProcess, documents: int, call_s: float) -> None:
    client, pids = answerer.client, (answerer.process.pid, retriever.process.pid)
    for start in range(0, documents, 500):
        client.add_documents("default", [contract(number) for number in range(start, min(start + 500, documents))])
    listing = timed(lambda: client.list_documents("default", search="supplier 19"))
    row("A search of the library, in ms", listing)

    memory, cpu, started = peak_megabytes(pids[0]), sum(map(cpu_seconds, pids)), time.perf_counter()
    review = client.create_review("Benchmark", [NOTICE, CAP, ESCROW], rules=RULES)
    while review.state == "running":
        time.sleep(0.5)
        review = client.get_review(review.id, limit=0)
    seconds = time.perf_counter() - started
    assert (review.progress.done, review.progress.failed) == (documents, 0), review
    if call_s:
        ratio = seconds / (2 * documents * call_s / PARALLEL_CALLS)
        row(f"{documents:,} documents, over the simulated model's own time", ratio, at_most=1.1)
    row("Both services' CPU for one row, in ms", 1000 * (sum(map(cpu_seconds, pids)) - cpu) / documents)
    row("A sorted page of 100 rows, in ms", timed(lambda: client.get_review(review.id, sort="notice")))
    row("The workbook, in seconds", timed(lambda: client.export_review(review.id)) / 1000)
    row("The answerer's peak memory before, in MB", memory)
    row("The answerer's peak memory after, in MB", peak_megabytes(pids[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--documents", type=int, default=2_000)
    parser.add_argument("--call-seconds", type=float, default=1)
    parser.add_argument("--order-forms", action="store_true")
    options = parser.parse_args()

    def slowly(step: Callable[[Call], str]) -> Callable[[Call], str]:
        def wait_and_reply(call: Call) -> str:
            time.sleep(options.call_seconds)
            return step(call)

        return wait_and_reply

    with (
        tempfile.TemporaryDirectory() as folder,
        MessagesStandin(slowly(read)) as model,
        ServiceProcess("retriever", data_dir=folder) as retriever,
        ServiceProcess(
            "answerer", retriever_url=retriever.url, read_parallel_calls=PARALLEL_CALLS, **model.settings
        ) as answerer,
    ):
        model.judge_with(slowly(rules()))
        if options.order_forms:
            estimate_order_forms(answerer, options.documents)
        else:
            measure(answerer, retriever, options.documents, options.call_seconds)


if __name__ == "__main__":
    main()
