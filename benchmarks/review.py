"""What a review adds to its model's time: `python -m benchmarks.review`.

Real `dossier retriever` and `dossier answerer` processes review small contracts for three fields, of which one is
absent. A simulated model takes a fixed time for each call. Its own time is that time, for all the calls, divided by
the calls that may be open at once. Memory is the answerer's peak resident size, from /proc.
"""

import argparse
import tempfile
import time

from benchmarks.answerer import cpu_seconds, peak_megabytes
from benchmarks.figures import row, timed
from tests.answerer.reviews.portfolio import CAP, ESCROW, NOTICE, RULES, contract, read
from tests.standins.messages import Call, MessagesStandin
from tests.support.processes import ServiceProcess

PARALLEL_CALLS = 8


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
        ratio = seconds / (documents * call_s / PARALLEL_CALLS)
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
    options = parser.parse_args()

    def slowly(call: Call) -> str:
        time.sleep(options.call_seconds)
        return read(call)

    with (
        tempfile.TemporaryDirectory() as folder,
        MessagesStandin(slowly) as model,
        ServiceProcess("retriever", data_dir=folder) as retriever,
        ServiceProcess(
            "answerer", retriever_url=retriever.url, read_parallel_calls=PARALLEL_CALLS, **model.settings
        ) as answerer,
    ):
        measure(answerer, retriever, options.documents, options.call_seconds)


if __name__ == "__main__":
    main()
