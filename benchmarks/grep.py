"""A grep that finds nothing, beside ripgrep: `python -m benchmarks.grep`.

Five kinds of pattern run over the synthetic corpus. ripgrep reads the same text from one cached file, a chunk on
each line, with the same rule for case (`--smart-case`), and the time that it takes on an empty file is taken off.
The two take turns five times, and the fastest run of each counts.
"""

import argparse
import asyncio
import os
import subprocess
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from benchmarks.figures import row, timed
from benchmarks.search import EVERYTHING
from benchmarks.synthetic_corpus import SyntheticCorpus, indexed
from dossier.retriever.index.scope import Scope

PATTERNS = (
    "PPR-9087",
    "liquidated damages",
    r"\b(arbitration|mediation|injunction) (clause|notice)",
    r"terminat\w+ .{0,40}convenience",
    r"\b\d{3}-\d{2}-\d{4}\b",
)


def write_lines(synthetic: SyntheticCorpus, folder: Path) -> None:
    with (folder / "chunks.txt").open("w") as file:
        for document in range(synthetic.documents):
            file.writelines(f"{text}\n" for text in synthetic.texts(document))


def ripgrep(pattern: str, path: Path | str) -> None:
    status = subprocess.run(["rg", "--no-config", "--smart-case", "--max-count=5", "-e", pattern, path]).returncode
    assert status == 1, f"ripgrep found {pattern}, or failed"


def grep(scope: Scope, pattern: str) -> None:
    assert not scope.grep(pattern, 5), f"Dossier found {pattern}"


async def main(chunks: int) -> None:
    synthetic = SyntheticCorpus(chunks)
    lines = synthetic.prepare("lines", write_lines) / "chunks.txt"
    ratios = []
    async with synthetic.open() as corpus:
        await indexed(corpus)
        scope = await corpus.scope(EVERYTHING)
        for pattern in PATTERNS:
            sides = (
                partial(grep, scope, pattern),
                partial(ripgrep, pattern, lines),
                partial(ripgrep, pattern, os.devnull),
            )
            ours, whole, start = map(min, zip(*([timed(side) for side in sides] for _ in range(5)), strict=True))
            ratios.append(ours / (whole - start))
            row(f"{pattern[:36]}: {ours:.0f} ms; ripgrep, {whole - start:.0f} ms", ratios[-1])
    row(f"Times ripgrep's time over {synthetic.chunks:,} chunks, geometric mean", geometric_mean(ratios), at_most=3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chunks", type=int, default=100_000)
    asyncio.run(main(parser.parse_args().chunks))
