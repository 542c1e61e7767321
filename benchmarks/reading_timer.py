"""Times files for `benchmarks.reading`, with the Dossier that PYTHONPATH names. It reads a path, and prints seconds."""

import gc
import sys
import time
from importlib import import_module
from pathlib import Path

from tokenizers import Tokenizer

from dossier import retriever
from dossier.api.errors import DossierError

SHORTEST_TIMING = 0.3


def main(tokenizer: str, window: int) -> None:
    is_first_release = Path(retriever.__file__).with_name("ingest").exists()
    package = "dossier.retriever.ingest" if is_first_release else "dossier.retriever.readers"
    files, chunking, limits, worker = (
        import_module(f"{package}.{name}") for name in ("files", "chunker", "settings", "worker")
    )
    settings = limits.IngestSettings()
    chunker = chunking.Chunker(Tokenizer.from_file(tokenizer), window, settings)
    gc.set_threshold(worker.GC_THRESHOLD)  # As in a reader's process.
    gc.freeze()
    for line in sys.stdin:
        path = Path(line.strip())
        data, start, runs = path.read_bytes(), time.process_time(), 0
        try:
            while not runs or time.process_time() - start < SHORTEST_TIMING:
                chunker.split(files.read_file(data, path.name, settings), "Supply Agreement")
                runs += 1
            print((time.process_time() - start) / runs, flush=True)
        except DossierError:
            print("inf", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
