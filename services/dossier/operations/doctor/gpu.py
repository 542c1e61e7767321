"""Checks the NVIDIA driver, and the card's memory against Context-1's weights."""

import subprocess
from dataclasses import dataclass

from dossier.operations import context1
from dossier.operations.doctor.finding import Finding

_QUERY = ["nvidia-smi", "--query-gpu=driver_version,memory.total,memory.used,name", "--format=csv,noheader,nounits"]


@dataclass(frozen=True)
class Card:
    name: str
    driver: str
    total_gib: float
    used_gib: float


def check_gpu(window: int, max_episodes: int, *, engine_serves: bool) -> list[Finding]:
    try:
        report = subprocess.run(_QUERY, capture_output=True, text=True, timeout=30, check=True).stdout
        card = max(map(_card, report.splitlines()), key=lambda card: (card.total_gib, -card.used_gib))
    except FileNotFoundError:
        detail = (
            "No NVIDIA driver is visible, so Context-1 can't run here. If this machine has a card, install driver "
            f"R{context1.OLDEST_DRIVER} or newer, and for Docker the NVIDIA Container Toolkit."
        )
        return [Finding("gpu", "skipped", detail)]
    except (OSError, subprocess.SubprocessError) as error:
        said = error.stdout.strip().partition("\n")[0] if isinstance(error, subprocess.CalledProcessError) else error
        detail = f"nvidia-smi failed ({said}). Reboot if the driver was just updated; otherwise install it again."
        return [Finding("driver", "failed", detail)]
    except ValueError:
        detail = (
            "nvidia-smi gives no size for the card's memory. Check by hand that it holds the "
            f"{context1.WEIGHTS_GIB:.0f} GiB of weights."
        )
        return [Finding("gpu memory", "warning", detail)]
    return [_check_driver(card), _check_memory(card, window, max_episodes, engine_serves)]


def check_search_device() -> Finding:
    """For a machine that has a driver. Importing torch takes seconds, which the others are spared."""
    import torch

    from dossier.retriever.models.device import CPU_FALLBACK

    if torch.cuda.is_available():
        return Finding("search device", "ok", "torch can use the GPU.")
    return Finding("search device", "warning", CPU_FALLBACK)


def _card(line: str) -> Card:
    driver, total_mib, used_mib, name = line.split(", ", 3)
    return Card(name, driver, float(total_mib) / 1024, float(used_mib) / 1024)


def _check_driver(card: Card) -> Finding:
    if int(card.driver.partition(".")[0]) < context1.OLDEST_DRIVER:
        detail = f"Driver {card.driver} is too old for vLLM's CUDA. Install R{context1.OLDEST_DRIVER} or newer."
        return Finding("driver", "failed", detail)
    return Finding("driver", "ok", f"Driver {card.driver}.")


def _check_memory(card: Card, window: int, max_episodes: int, engine_serves: bool) -> Finding:
    contexts = context1.full_contexts(card.total_gib, window)
    size = f"{card.name} has {card.total_gib:.1f} GiB"
    if contexts == 0:
        detail = (
            f"{size}: too little for {context1.WEIGHTS_GIB:.0f} GiB of weights and one context of {window:,} tokens. "
            "Use a 48 GB card, serve a GGUF with llama.cpp, spread the model with `--tensor-parallel-size`, or point "
            "DOSSIER_VLLM_URLS at another machine."
        )
        return Finding("gpu memory", "failed", detail)
    if not engine_serves and card.used_gib > card.total_gib * (1 - context1.GPU_SHARE):
        detail = (
            f"{size}, of which {card.used_gib:.1f} are taken, and vLLM needs {context1.GPU_SHARE:.0%} free to start. "
            "Unless it is vLLM that is loading, stop the programs that `nvidia-smi` lists."
        )
        return Finding("gpu memory", "warning", detail)
    room = f"{size}: the weights and about {contexts} full contexts"
    if contexts < max_episodes:
        detail = f"{room}, so {max_episodes} long episodes would evict each other. Set DOSSIER_MAX_EPISODES={contexts}."
        return Finding("gpu memory", "warning", detail)
    return Finding("gpu memory", "ok", f"{room}.")
