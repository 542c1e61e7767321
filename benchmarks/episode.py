"""A whole episode (simulated), beside the model's time alone, and beside serial tools with the full final list.

Two simulated boxes (see `simulated_box`) get the same episodes at the same time, with `top_k` 8. One is Dossier, and
the other has both optimisations switched off. Every episode has a card to itself, so that none waits for another's
prefill. An episode's time is what its HTTP client waited. The model's time is the tokens that the simulated vLLM
prefilled and decoded for Dossier, at its rates. That includes what it prefilled again after a prune, and leaves out
the entries of the list that Dossier did not wait for.
"""

import argparse
import asyncio
from statistics import fmean

from benchmarks.figures import row
from benchmarks.load import Load, Sample
from benchmarks.simulated_box import RESULT_TOKENS, Box, queries, start_box
from benchmarks.simulated_vllm import TURNS
from benchmarks.synthetic_corpus import COLLECTION

SECONDS_APART = 4


async def run(boxes: list[Box], episodes: int) -> list[list[Sample]]:
    fields = {"collections": [COLLECTION], "top_k": 8, "policy": "context1", "deadline_s": 600}
    loads = [Load(f"{box.url}/retrieve", queries(episodes), fields) for box in boxes]
    # Each box has the cores to itself at the start of an episode, which is when the two would be in step.
    schedules = [[SECONDS_APART * (number + place / 2) for number in range(episodes)] for place in range(len(boxes))]
    return await asyncio.gather(*(load.at_moments(moments) for load, moments in zip(loads, schedules, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=len(TURNS))
    parser.add_argument("--serial-reranker", action="store_true", help="assume that batching searches gains nothing")
    parser.add_argument("--result-tokens", type=int, default=RESULT_TOKENS, help="the size of a search's result")
    given = parser.parse_args()

    shared = {"cards": given.episodes, "serial_reranker": given.serial_reranker, "result_tokens": given.result_tokens}
    with start_box(**shared) as dossier, start_box(**shared, plain=True) as plain:
        dossier.wait()
        plain.wait()
        idle = dossier.cpu_seconds()
        ours, theirs = asyncio.run(run([dossier, plain], given.episodes))
        cpu = (dossier.cpu_seconds() - idle) / given.episodes
        model = dossier.model_seconds() / given.episodes
    if failed := [sample.outcome for sample in ours + theirs if sample.outcome != "context1 concluded"]:
        raise SystemExit(f"Some episodes did not conclude: {failed}")

    episode, baseline = fmean(sample.seconds for sample in ours), fmean(sample.seconds for sample in theirs)
    turns, calls = (sum(sample.usage[name] for sample in ours) for name in ("turns", "tool_calls"))
    row("Turns in an episode", turns / len(ours))
    row("Calls in a turn that makes any", calls / (turns - len(ours)))
    row("Peak context, thousands of tokens", fmean(sample.usage["peak_context_tokens"] for sample in ours) / 1000)
    row("The model's time alone, s (simulated)", model)
    row("Dossier, s", episode)
    row("The retriever's CPU, most of it while the model decodes, s", cpu)
    row("Serial tools and the full list, s", baseline)
    row("Dossier over the model's time alone", episode / model, at_most=1.05)
    row("Times faster than serial tools and the full list", baseline / episode, at_least=1.15)


if __name__ == "__main__":
    main()
