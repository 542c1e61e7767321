"""Ten times the capacity for two minutes (simulated), beside the rate at capacity.

Two simulated boxes (see `simulated_box`), each with eight cards and the default settings, run at the same time and meet
the same sequence of episodes. One has a client for each of its 16 slots, which gives the rate at capacity. The other
gets at least ten times that rate at random moments. The deadline is the default, 60 s. A request has completed if it
got a 200 while load was being offered, even one that the deadline cut short; the next row leaves those out. A late 429
counts as admitted and ended. Memory is the overloaded retriever's, at the end over a third of the way in.
"""

import argparse
import asyncio
from collections.abc import Sequence
from statistics import fmean

from benchmarks.figures import row
from benchmarks.load import Load, Sample, report
from benchmarks.simulated_box import Box, queries, start_box
from benchmarks.synthetic_corpus import COLLECTION

CARDS, SLOTS, DEADLINE = 8, 16, 60
EPISODE_SECONDS = 33
"""A little under an episode's time at capacity. It sets the rate to offer; the table shows the factor that resulted."""


async def run(steady: Box, flooded: Box, seconds: float) -> list:
    fields = {"collections": [COLLECTION], "deadline_s": DEADLINE}
    rate = 10 * SLOTS / EPISODE_SECONDS
    asked = queries(round(rate * seconds) + SLOTS)

    async def resident(after: float) -> int:
        await asyncio.sleep(after)
        return flooded.resident_bytes()

    return await asyncio.gather(
        Load(f"{steady.url}/retrieve", asked, fields).with_clients(SLOTS, seconds),
        Load(f"{flooded.url}/retrieve", asked, fields).at_rate(rate, seconds),
        resident(seconds / 3),
        resident(seconds),
    )


def completed(samples: Sequence[Sample], seconds: float, outcome: str = "context1") -> int:
    return sum(sample.outcome.startswith(outcome) and sample.sent + sample.seconds <= seconds for sample in samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="at least 60, as an episode takes about 40")
    seconds = parser.parse_args().seconds

    with start_box(CARDS) as steady, start_box(CARDS) as flooded:
        steady.wait()
        flooded.wait()
        at_capacity, overloaded, early, late = asyncio.run(run(steady, flooded, seconds))

    for title, samples in (("At capacity", at_capacity), ("Overloaded", overloaded)):
        print(title)
        report(samples)
    # A request that runs out of time in the queue gets a late 429, and had been admitted.
    admitted = [sample for sample in overloaded if sample.status != 429 or sample.seconds > DEADLINE / 2]
    in_time = sum(sample.seconds <= 1.1 * DEADLINE for sample in admitted)
    unforced = [completed(samples, seconds, "context1 concluded") for samples in (overloaded, at_capacity)]
    # By Little's law. Counting completions would leave out the episodes still running, and overstate the factor.
    capacity = SLOTS / fmean(sample.seconds for sample in at_capacity)
    row("Load offered, over the rate at capacity", len(overloaded) / seconds / capacity, at_least=10)
    row("Completed, % of capacity", 100 * completed(overloaded, seconds) / completed(at_capacity, seconds), at_least=90)
    row("The same, counting only episodes that the deadline did not cut", 100 * unforced[0] / unforced[1])
    row("Admitted and ended within 1.1 times the deadline, %", 100 * in_time / len(admitted), at_least=99)
    row("Admitted and then refused from the queue", sum(sample.status == 429 for sample in admitted))
    row("5xx, or no reply", sum(sample.status not in (200, 429) for sample in overloaded), at_most=0)
    row("Resident memory at the end, MB", late / 2**20)
    row("The same, over that a third of the way in", late / early, at_most=1.1)


if __name__ == "__main__":
    main()
