"""`dossier engine`."""

from typing import Annotated

import typer

from dossier.cli.services import Port
from dossier.cli.terminal import err, show
from dossier.operations.context1 import HUB_NAME

PASS_THROUGH = {"allow_extra_args": True, "ignore_unknown_options": True}


def engine(
    context: typer.Context,
    model: Annotated[str, typer.Option(help="Context-1's hub name, or a folder with its weights.")] = HUB_NAME,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Port = 8000,
    vllm: Annotated[str, typer.Option(help="The vllm program, where it has an environment of its own.")] = "vllm",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the command and do not run it.")] = False,
) -> None:
    """Run `vllm serve` with the right flags for Context-1. Other arguments go to vLLM, and override those."""
    from dossier.operations.engine import Engine
    from dossier.retriever.policies.context1.settings import Context1Settings
    from dossier.web.guards import is_loopback

    command = Engine(Context1Settings(), vllm, model, host, port, context.args)
    if not is_loopback(host):
        warning = f"Even with a key, vLLM leaves some routes open. Let only the retrievers reach {host}:{port}."
        show(warning, "yellow", console=err)
    if dry_run:
        print(command.shell_command())
    else:
        command.replace_this_process()
