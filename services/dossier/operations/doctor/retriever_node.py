"""The checks of a machine that runs the retriever."""

import asyncio
from pathlib import Path

from huggingface_hub.constants import HF_HUB_CACHE

from dossier.client.settings import ClientSettings
from dossier.operations.doctor.disk import check_data_disk, check_weights_disk
from dossier.operations.doctor.finding import Finding
from dossier.operations.doctor.gpu import check_gpu, check_search_device
from dossier.operations.doctor.memory import check_host_memory
from dossier.operations.doctor.replica import check_replica
from dossier.operations.doctor.search_model import check_search_model
from dossier.operations.doctor.services import check_service
from dossier.operations.doctor.stores import check_catalog, check_chroma
from dossier.retriever.settings import RetrieverSettings


async def examine_retriever_node(timeout_s: float) -> list[Finding]:
    settings = RetrieverSettings()
    replicas = await asyncio.gather(*(check_replica(settings, url, timeout_s) for url in settings.vllm_urls))
    instead = "messages" if settings.searcher_model else "builtin"
    unset = Finding(
        "vllm", "skipped", f"DOSSIER_VLLM_URLS is not set, so the {instead} policy searches, not Context-1."
    )
    engine_serves = bool(replicas) and all(listing.status == "ok" for listing, *_ in replicas)
    return [
        *_check_hardware(settings, engine_serves),
        check_data_disk(settings.data_dir),
        *([finding for findings in replicas for finding in findings] or [unset]),
        *([await check_search_model(settings, timeout_s)] if settings.searcher_model else []),
        check_catalog(settings),
        check_chroma(settings),
        await check_service("retriever", ClientSettings().retriever_url),
    ]


def _check_hardware(settings: RetrieverSettings, engine_serves: bool) -> list[Finding]:
    findings = check_gpu(settings.context_window, settings.replica_episodes, engine_serves=engine_serves)
    has_driver = findings[0].status != "skipped"
    if settings.context1_server != "vllm":
        findings = []  # What llama.cpp needs depends on the GGUF, and its own log says so.
    elif has_driver and not engine_serves:
        findings += [check_weights_disk(Path(HF_HUB_CACHE)), check_host_memory()]
    if has_driver and settings.search_device == "auto":
        findings.append(check_search_device())
    # This machine's card stops nothing where Context-1 is not in use, or runs already, perhaps on another.
    if engine_serves or not settings.vllm_urls:
        return [finding.softened() for finding in findings]
    return findings
