"""Checks that Linux will let vLLM map Context-1's weights."""

import re
from pathlib import Path

from dossier.operations import context1
from dossier.operations.doctor.finding import Finding

PROC = Path("/proc")
_ALWAYS_OVERCOMMIT = "1"


def check_host_memory() -> Finding:
    """vLLM maps each file whole, and a mapping larger than RAM and swap together is refused."""
    try:
        sizes = re.findall(r"^(?:MemTotal|SwapTotal): +(\d+) kB", (PROC / "meminfo").read_text(), re.MULTILINE)
        unlimited = (PROC / "sys/vm/overcommit_memory").read_text().strip() == _ALWAYS_OVERCOMMIT
    except OSError:
        return Finding("host memory", "skipped", "Its size can be read only on Linux.")
    total = 1024 * sum(map(int, sizes))
    size = f"RAM and swap come to {total / 1e9:.0f} GB"
    if total <= context1.DOWNLOAD_BYTES and not unlimited:
        detail = (
            f"{size}, so vLLM may fail to map {context1.DOWNLOAD_BYTES / 1e9:.0f} GB of weights, and restart for ever. "
            "Add RAM or swap, or set the sysctl vm.overcommit_memory=1."
        )
        return Finding("host memory", "failed", detail)
    return Finding("host memory", "ok", f"{size}.")
