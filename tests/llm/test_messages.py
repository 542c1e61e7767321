"""What is particular to the Messages API."""

import json

import httpx2

from dossier.llm.prompt import Message, Prompt, Text, ToolCall
from dossier.llm.reply import Tokens
from tests.llm.calls import WITH_TOOLS, complete, recorded, stream
from tests.standins.messages import MessagesStandin, Raw, Reply


async def test_only_the_portable_fields_are_sent():
    with MessagesStandin("ok") as standin:
        await complete(standin)
    assert standin.calls[0].headers["anthropic-version"] == "2023-06-01"
    assert standin.calls[0].body == {
        "model": "standin",
        "max_tokens": 8192,
        "system": "Be brief.",
        "messages": [{"role": "user", "content": "a secret contract"}],
        "stream": True,
    }


async def test_the_cache_and_the_effort_are_asked_for_where_they_are_wanted():
    prompt = Prompt("Be brief.", [Message("user", [Text("Sources", cached=True), Text("Task")])])
    with MessagesStandin("ok") as standin:
        await complete(standin, prompt, effort="low")
    [call] = standin.calls
    assert ["cache_control" in block for block in call.body["messages"][0]["content"]] == [True, False]
    assert call.body["output_config"] == {"effort": "low"}


async def test_a_refusal_gives_its_explanation():
    details = {"type": "refusal", "category": "cyber", "explanation": "It asks for malware."}
    with MessagesStandin(stream({"delta": {"stop_reason": "refusal", "stop_details": details}})) as standin:
        assert (await complete(standin)).shortfall == "was a refusal (It asks for malware)"


async def test_llama_cpp_s_recorded_stream_is_read_with_its_cached_tokens():
    with MessagesStandin(recorded("llamacpp_anthropic_stream.json")) as standin:
        completion = await complete(standin)
    assert (completion.text, completion.stop_reason) == ("Paris, the", "max_tokens")
    assert completion.tokens == Tokens(34, 3, 33)


async def test_a_server_that_ignores_stream_is_read_too():
    whole = recorded("llamacpp_anthropic.json")
    call = {"type": "tool_use", "id": "a", "name": "grep", "input": {"pattern": "x"}}
    with MessagesStandin(whole, Raw(200, json.dumps({"content": [call], "stop_reason": "tool_use"}))) as standin:
        completion, called = await complete(standin), await complete(standin, WITH_TOOLS)
    assert (completion.text, completion.tokens.output) == (json.loads(whole.body)["content"][0]["text"], 60)
    assert called.parts == [ToolCall("a", "grep", '{"pattern": "x"}')]


def test_the_stand_in_streams_the_events_that_llama_cpp_does():
    def shapes(body):
        events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: ")]
        return [{name: set(value) if isinstance(value, dict) else None for name, value in e.items()} for e in events]

    with MessagesStandin(Reply(["Paris", ",", " the"], "max_tokens")) as standin:
        request = {"model": "x", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
        body = httpx2.post(f"{standin.url}/v1/messages", json=request, trust_env=False).text
    assert shapes(body) == shapes(recorded("llamacpp_anthropic_stream.json").body)
