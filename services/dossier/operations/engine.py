"""The command that serves Context-1, with vLLM or llama.cpp. The compose files hold the same flags."""

import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from dossier.api.errors import InvalidError, UnavailableError
from dossier.operations.context1 import GPU_SHARE
from dossier.retriever.policies.context1.settings import Context1Settings

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    # Otherwise vLLM finds its own address by connecting a socket to a public one.
    "VLLM_HOST_IP": "127.0.0.1",
}


@dataclass(frozen=True)
class Engine:
    settings: Context1Settings
    program: str
    model: str
    host: str
    port: int
    extra_arguments: Sequence[str] = ()
    """Of a flag given twice either server takes the last, so these override ours."""

    @property
    def _is_vllm(self) -> bool:
        return self.settings.context1_server == "vllm"

    def arguments(self) -> list[str]:
        return [
            self.program,
            *(self._vllm_arguments() if self._is_vllm else self._llama_arguments()),
            *self.extra_arguments,
        ]

    def _llama_arguments(self) -> list[str]:
        if not self.model.lower().endswith(".gguf"):
            raise InvalidError("llama.cpp serves a GGUF of Context-1. Give its file, as in --model context-1.gguf.")
        slots = self.settings.replica_episodes
        return [
            *("--model", self.model),
            *("--alias", self.settings.vllm_model),
            *("--host", self.host),
            *("--port", str(self.port)),
            # A slot for each episode, among which the context is divided.
            *("--parallel", str(slots)),
            *("--ctx-size", str(slots * self.settings.context_window)),
            # After a prune, the sliding-window layers can go back only to a checkpoint.
            *("--checkpoint-every-n-tokens", "2048"),
            *("--no-ui", "--no-slots"),
        ]

    def _vllm_arguments(self) -> list[str]:
        return [
            *("serve", self.model),
            *("--served-model-name", self.settings.vllm_model),
            *("--host", self.host),
            *("--port", str(self.port)),
            *("--dtype", "bfloat16"),
            *("--max-model-len", str(self.settings.context_window)),
            *("--gpu-memory-utilization", str(GPU_SHARE)),
            # Few contexts fit beside the weights, so memory set aside for larger batches would only be lost.
            *("--max-num-seqs", "16"),
            *("--max-num-batched-tokens", "2048"),
            *("--max-cudagraph-capture-size", "16"),
            "--enable-prefix-caching",
            # After a prune, the cache then hits up to the edit and not only up to the start of its turn.
            *("--prefix-cache-retention-interval", "1024"),
            "--enable-prompt-tokens-details",
            # Sampling is set by each request, never by a file among the weights.
            *("--generation-config", "vllm"),
        ]

    def environment(self) -> dict[str, str]:
        """Our variables, unless the operator has set them."""
        return {name: os.environ.get(name) or value for name, value in ENVIRONMENT.items() if self._is_vllm}

    def shell_command(self) -> str:
        variables = (f"{name}={shlex.quote(value)}" for name, value in self.environment().items())
        return " ".join([*variables, shlex.join(self.arguments())])

    def replace_this_process(self) -> NoReturn:
        """Become the server, so that a supervisor's signals reach it and its exit status is ours."""
        path = shutil.which(self.program)
        if path is None:
            cure = (
                "vLLM pins its own torch, so install it in an environment of its own and pass --vllm "
                "THAT_ENVIRONMENT/bin/vllm, or use `docker compose up`."
                if self._is_vllm
                else "Install llama.cpp, or pass --llama-server with its path."
            )
            raise UnavailableError(f"There is no program {self.program!r}. {cure}", code="vllm_missing")
        environment = os.environ | self.environment()
        # vLLM compiles kernels with programs from its own environment, which need not be active.
        environment["PATH"] = os.pathsep.join([str(Path(path).absolute().parent), *os.get_exec_path()])
        if key := self.settings.vllm_api_key:
            # Not as an argument, which every user of the machine can read.
            environment["VLLM_API_KEY" if self._is_vllm else "LLAMA_API_KEY"] = key.get_secret_value()
        os.execve(path, self.arguments(), environment)
