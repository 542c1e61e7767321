#!/usr/bin/env bash
# On Linux, torch's usual build brings gigabytes of CUDA libraries. With no GPU, this installs its CPU build first.
set -euo pipefail
python=$1
if [ "$(uname -s)" != Linux ] || nvidia-smi --list-gpus >/dev/null 2>&1; then exit 0; fi

torch=$(grep '^torch==' constraints.txt)
echo "No GPU was found, so torch's CPU build is installed."
# pip finds that build only if its own settings lead to it. uv knows where PyTorch publishes it.
"$python" -m pip install --no-compile --no-deps "$torch+cpu" 2>/dev/null ||
    { "$python" -m pip install uv && "$python" -m uv pip install --python "$python" --no-deps --torch-backend cpu "$torch"; } ||
    echo "It could not be fetched, so the usual build is installed. PIP_EXTRA_INDEX_URL can name a mirror that has it."
