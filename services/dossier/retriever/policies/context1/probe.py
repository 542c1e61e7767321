"""One turn against a real server, for `dossier doctor`."""

from dossier.retriever.agent.actions import Mistake
from dossier.retriever.policies.calls import PROBE_QUERY
from dossier.retriever.policies.context1.calls import invocations, to_calls
from dossier.retriever.policies.context1.harmony import Harmony
from dossier.retriever.policies.context1.parser import parse
from dossier.retriever.policies.context1.prompt import load_prompt
from dossier.retriever.policies.context1.replica import Replica, new_client
from dossier.retriever.policies.context1.settings import Context1Settings
from dossier.retriever.policies.context1.transcript import Transcript
from dossier.retriever.policies.context1.wire import Completion


async def probe_tool_call(settings: Context1Settings, url: str, query: str = PROBE_QUERY) -> list[str]:
    """The tools that the model at `url` calls correctly on its first turn. Raises `EngineError` if its server fails."""
    harmony = Harmony(load_prompt(settings.prompt_file), settings.reasoning_effort)
    prompt = Transcript(harmony, settings, query).prompt()
    completion = Completion(prompt, min(settings.max_completion_tokens, settings.context_window - len(prompt)))
    async with new_client(settings) as http:
        await Replica(url, http, settings).complete(completion, None, enough=lambda _: False)
    calls = to_calls(invocations(parse(harmony, completion.tokens).calls), shown={})
    return [call.tool for call in calls if not isinstance(call, Mistake)]
