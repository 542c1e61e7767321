"""The worker process: takes jobs from its standard input until that is closed."""

import gc
import math
import os
import pickle
import resource
import signal
import sys
from contextlib import suppress

from dossier.api.errors import DossierError, TooLargeError
from dossier.retriever.readers.jobs import Job
from dossier.retriever.readers.settings import MEGABYTE, IngestSettings

GC_THRESHOLD = 50_000
"""A table's cells all stay alive. At Python's default, scanning them again and again is half of a large one's time."""


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # What a parser prints could corrupt a reply, and could put a document's text in the log.
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, sys.stdout.fileno())
    os.dup2(silence, sys.stderr.fileno())
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy would set memory aside for every core, and meet the limit.
    sys.setrecursionlimit(10_000)  # A page that never closes its tags nests up to 2,048 deep.
    gc.set_threshold(GC_THRESHOLD)
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(_run(*pickle.load(sys.stdin.buffer)), replies)
            replies.flush()


def _run(job: Job[object], name: str, settings: IngestSettings) -> object:
    if sys.platform == "linux":
        with suppress(ValueError):  # The system's own limit is lower.
            resource.setrlimit(resource.RLIMIT_DATA, (settings.reader_memory_mb * MEGABYTE,) * 2)
    # The pool enforces the time limit. The alarm ends a hung worker whose server was killed.
    signal.alarm(math.ceil(settings.reader_timeout_s) + 5)
    try:
        return job.run(settings)
    except DossierError as error:
        return error.problem()
    except MemoryError:
        return TooLargeError(
            f"Reading {name!r} needs more than {settings.reader_memory_mb} MB of memory. "
            "Split the file, or raise DOSSIER_READER_MEMORY_MB.",
            code="reader_out_of_memory",
        ).problem()
    finally:
        signal.alarm(0)


if __name__ == "__main__":
    main()
