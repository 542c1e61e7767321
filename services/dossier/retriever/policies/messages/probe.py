"""One turn against a real endpoint, for `dossier doctor`."""

from dossier.api.errors import BadGatewayError
from dossier.llm.prompt import Message, Prompt
from dossier.retriever.agent.actions import Mistake
from dossier.retriever.policies.calls import PROBE_QUERY
from dossier.retriever.policies.messages.conversation import SYSTEM
from dossier.retriever.policies.messages.plugin import open_messages
from dossier.retriever.policies.messages.prompt import PROMPT
from dossier.retriever.policies.messages.replies import read_call, read_reply
from dossier.retriever.policies.messages.settings import SearcherSettings


async def probe_tool_call(settings: SearcherSettings) -> list[str]:
    """The tools that the model calls correctly on its first turn. Raises a `DependencyError` if its provider fails."""
    task = Message("user", PROMPT.task_for(PROBE_QUERY, documents=2, top_k=8))
    async with open_messages(settings) as plugin:
        completion = await plugin.client.complete(Prompt(SYSTEM, [task], PROMPT.tools))
    if completion.declined:
        raise BadGatewayError(f"The search model's reply {completion.shortfall}.", code=completion.declined)
    calls = [read_call(sent, shown={}) for sent in read_reply(completion, set()).invocations]
    return [call.tool for call in calls if not isinstance(call, Mistake)]
