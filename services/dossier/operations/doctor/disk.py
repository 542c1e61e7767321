"""Checks that there is room for the data, and for Context-1's weights."""

import os
import shutil
from pathlib import Path

from dossier.operations import context1
from dossier.operations.doctor.finding import Finding

_GB = 10**9
# One upload of the largest size, with its write-ahead log and its indexes.
_LEAST_FREE = 1 * _GB
_COMFORTABLE_FREE = 5 * _GB


def check_data_disk(data_dir: Path) -> Finding:
    folder = _nearest_existing(data_dir)
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        detail = f"{folder} is not a folder that this user may write to. Change its owner, or DOSSIER_DATA_DIR."
        return Finding("disk", "failed", detail)
    free = shutil.disk_usage(folder).free
    room = f"{free / _GB:.1f} GB are free for {data_dir}."
    if free < _COMFORTABLE_FREE:
        cure = "Writes fail on a full disk: free some space, or move DOSSIER_DATA_DIR."
        return Finding("disk", "failed" if free < _LEAST_FREE else "warning", f"{room} {cure}")
    return Finding("disk", "ok", room)


def check_weights_disk(hub_cache: Path) -> Finding:
    blobs = hub_cache / f"models--{context1.HUB_NAME.replace('/', '--')}" / "blobs"
    missing = max(0, context1.DOWNLOAD_BYTES - sum(file.stat().st_size for file in blobs.glob("*")))
    free = shutil.disk_usage(_nearest_existing(hub_cache)).free
    room = f"{free / _GB:.1f} GB are free in {hub_cache}, which lacks {missing / _GB:.0f} GB of Context-1."
    if free < missing:
        cure = "Unless vLLM has the weights elsewhere, free some space or point HF_HOME at a larger disk."
        return Finding("disk for weights", "failed", f"{room} {cure}")
    return Finding("disk for weights", "ok", room)


def _nearest_existing(path: Path) -> Path:
    path = path.absolute()
    # Unlike `Path.exists`, this does not raise below a folder that we may not enter.
    return next(folder for folder in (path, *path.parents) if os.path.exists(folder))  # noqa: PTH110
