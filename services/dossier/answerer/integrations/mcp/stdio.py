"""The same tools on standard input and output, for a client that can only start a program."""

from mcp.server.stdio import stdio_server

from dossier.answerer.integrations.mcp.server import Context, create_server
from dossier.answerer.integrations.mcp.tools import Caller
from dossier.api.events import Emit
from dossier.client import AsyncClient


async def serve_stdio(answerer: AsyncClient) -> None:
    """Until the input ends. It calls the answerer only for a tool, so it starts while that is down too."""

    async def caller(context: Context, emit: Emit) -> Caller:
        return Caller(answerer, lambda request: answerer.answer(request, on_event=emit), emit)

    server = create_server(caller)
    async with answerer, stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
