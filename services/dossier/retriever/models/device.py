"""Where the search models run, and what that place can afford."""

import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from dossier.api.errors import UnavailableError
from dossier.retriever.models.settings import SearchSettings

logger = logging.getLogger(__name__)

CPU_FALLBACK = (
    "This machine has an NVIDIA driver, but torch can't use a GPU, so the search models run on the CPU, which is many "
    "times slower. Check the driver and torch's build, or set DOSSIER_SEARCH_DEVICE=cpu."
)
_DRIVER = Path("/dev/nvidiactl")


@dataclass(frozen=True)
class Device:
    name: str
    precision: str
    batch_tokens: int
    rerank_depth: int

    def place(self, model: torch.nn.Module) -> None:
        # Only the weights are narrowed. Buffers, such as rotary frequencies, need all their precision.
        for parameter in model.parameters():
            parameter.data = parameter.data.to(getattr(torch, self.precision))
        model.to(self.name)


def choose_device(settings: SearchSettings) -> Device:
    name = settings.search_device
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cpu" and _DRIVER.exists():
            _warn_of_fallback()
    elif name != "cpu" and int(name.partition(":")[2] or 0) >= torch.cuda.device_count():
        raise UnavailableError(
            f"DOSSIER_SEARCH_DEVICE is {name}, but torch sees no such GPU. Check the driver, or set it to auto.",
            code="device_unavailable",
        )
    if name == "cpu":
        precision, batch_tokens, rerank_depth = "bfloat16" if _cpu_has_bfloat16() else "float32", 512, 20
    else:
        # vLLM leaves about 2 GiB of the card, which a larger batch of a large model would not fit.
        precision, batch_tokens, rerank_depth = "float16", 8192, 50
    return Device(
        name,
        precision if settings.search_precision == "auto" else settings.search_precision,
        settings.search_batch_tokens or batch_tokens,
        rerank_depth if settings.rerank_depth is None else settings.rerank_depth,
    )


@cache
def _warn_of_fallback() -> None:
    """Once, though each model chooses its device."""
    logger.warning(CPU_FALLBACK)


def _cpu_has_bfloat16() -> bool:
    """Without these instructions torch emulates bfloat16, which is slower than float32."""
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
