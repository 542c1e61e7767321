"""What Context-1 asks of a machine. The sizes are calculated from the model's shape, not measured."""

HUB_NAME = "chromadb/context-1"
DOWNLOAD_BYTES = 42 * 10**9
OLDEST_DRIVER = 580
GPU_SHARE = 0.95
"""vLLM's part of the card. The rest is for the retriever's own models."""

_HIDDEN_FROM_CUDA_GIB = 0.6  # vLLM goes by CUDA, which reports less than nvidia-smi: 44.39 GiB of an L40S's 45.0
WEIGHTS_GIB = 38.96
_WORKSPACE_GIB = 2.0  # activations, CUDA graphs and vLLM's own CUDA context
_CACHE_GIB_PER_TOKEN = 771 / 1024 / 32_768


def full_contexts(card_gib: float, window: int) -> int:
    """How many episodes that fill `window` tokens fit beside the weights, on a card of nvidia-smi's `card_gib`."""
    spare_gib = (card_gib - _HIDDEN_FROM_CUDA_GIB) * GPU_SHARE - WEIGHTS_GIB - _WORKSPACE_GIB
    return max(0, int(spare_gib / (window * _CACHE_GIB_PER_TOKEN)))
