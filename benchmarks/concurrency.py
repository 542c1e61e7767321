"""How many episodes conclude within the default deadline, by the number at once on a card (simulated).

One simulated box (see `simulated_box`) for each number runs at the same time, and has a client for each of its slots.
All meet the same sequence of episodes, of which the longest can't conclude in time even alone.
"""

import argparse
import asyncio
from contextlib import ExitStack
from statistics import fmean

from benchmarks.load import Load, Sample
from benchmarks.simulated_box import Box, queries, start_box
from benchmarks.simulated_vllm import decode_rate
from benchmarks.synthetic_corpus import COLLECTION

AT_ONCE, CLIENTS, DEADLINE = (2, 3, 4), 12, 60


async def run(boxes: list[Box], seconds: float) -> list[list[Sample]]:
    fields = {"collections": [COLLECTION], "deadline_s": DEADLINE}
    loads = [Load(f"{box.url}/retrieve", queries(200), fields) for box in boxes]
    return await asyncio.gather(*(load.with_clients(CLIENTS, seconds) for load in loads))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120)
    seconds = parser.parse_args().seconds

    with ExitStack() as stack:
        boxes = [stack.enter_context(start_box(CLIENTS // each, max_episodes=each)) for each in AT_ONCE]
        for box in boxes:
            box.wait()
        measured = asyncio.run(run(boxes, seconds))
    print("| At once | Tokens a second, each | Episodes | Concluded | Mean seconds |\n|---|---|---|---|---|")
    for at_once, samples in zip(AT_ONCE, measured, strict=True):
        concluded = fmean(sample.outcome == "context1 concluded" for sample in samples)
        mean_seconds = fmean(sample.seconds for sample in samples)
        print(f"| {at_once} | {decode_rate(at_once):.0f} | {len(samples)} | {concluded:.0%} | {mean_seconds:.0f} |")


if __name__ == "__main__":
    main()
