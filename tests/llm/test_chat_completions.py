"""What is particular to chat completions, and to each provider's way with them."""

import json

import httpx2
import pytest
from openai.types.chat import ChatCompletionChunk

from dossier.api.errors import DependencyError
from dossier.llm.prompt import Message, Prompt, Text, ToolCall, ToolResult
from dossier.llm.reply import Tokens
from tests.llm.calls import GREP, PROMPT, WITH_TOOLS, complete, error, model_for, serve_every_host, stream
from tests.standins.chat_completions import ChatStandin
from tests.standins.messages import Raw, uses


@pytest.fixture(scope="module")
def provider():
    with ChatStandin() as standin:
        yield standin


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def calling(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


async def sent_back(provider, *events):
    """The message that a reply becomes in the next request."""
    provider.script(stream(*events, chunk("stop")), "ok")
    said = Message("assistant", (await complete(provider, WITH_TOOLS)).parts)
    await complete(provider, Prompt("", [*PROMPT.messages, said, Message("user", [ToolResult("a", "Found.")])], [GREP]))
    return provider.calls[1].body["messages"][2]


async def test_only_the_portable_fields_are_sent_and_each_content_is_a_string(provider):
    provider.script("ok")
    await complete(
        provider, Prompt(Text("Be brief.", True), [Message("user", [Text("Sources\n", True), Text("Task")])])
    )
    assert provider.calls[0].body == {
        "model": "standin",
        "max_tokens": 8192,
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Sources\nTask"}],
        "stream": True,
        "stream_options": {"include_usage": True},
    }


@pytest.mark.parametrize(
    "base_url", [None, "https://r.openai.azure.com", "https://bedrock-mantle.us-east-1.api.aws/v1"]
)
async def test_those_who_serve_openais_models_get_the_limit_under_its_new_name(provider, monkeypatch, base_url):
    serve_every_host(provider, monkeypatch)
    provider.script("ok")
    await complete(provider, base_url=base_url, effort="minimal")
    [call] = provider.calls
    assert (call.body["max_completion_tokens"], call.body["reasoning_effort"]) == (8192, "minimal")
    assert "max_tokens" not in call.body


async def test_a_parameter_that_openai_refuses_is_sent_its_way_from_then_on(provider):
    def as_openai(call):
        if "max_tokens" in call.body:
            return error(400, param="max_tokens", code="unsupported_parameter")
        return "ok" if call.body.get("reasoning_effort") == "none" else error(400, param="reasoning_effort")

    provider.script(as_openai)
    async with model_for(provider) as model:
        texts = [(await model.complete(WITH_TOOLS)).text for _ in range(2)]
    assert (texts, len(provider.calls)) == (["ok", "ok"], 4)


@pytest.mark.parametrize(("effort", "calls"), [("high", 1), (None, 2)])
async def test_an_effort_that_was_chosen_or_a_model_that_must_reason_is_an_error(provider, effort, calls):
    provider.script(
        error(400, param="reasoning_effort", message="Function tools are not supported."),
        error(400, param="reasoning_effort", message="No `none`."),
    )
    with pytest.raises(DependencyError, match="Function tools are not supported"):
        await complete(provider, WITH_TOOLS, effort=effort)
    assert len(provider.calls) == calls


@pytest.mark.parametrize(
    "events",
    [
        [
            calling("grep", index=0, id="a"),
            calling("grep", index=1, id="b"),
            calling(None, "1", index=0),
            calling(None, "2", index=1),
        ],
        [calling("grep", "1", id="a"), calling("grep", "", id="b"), calling("", "2")],
        [calling("grep", "1", index=0, id="a"), calling("grep", "2", index=0, id="b")],
        [calling("grep", index=0, id="a"), calling("grep", "1", index=0, id="a"), calling("grep", 2, index=1, id="b")],
    ],
    ids=["interleaved", "no index", "one index", "repeated name"],
)
async def test_calls_are_told_apart_however_they_are_numbered(provider, events):
    provider.script(stream(*events, chunk("stop")))
    assert (await complete(provider, WITH_TOOLS)).parts == [ToolCall("a", "grep", "1"), ToolCall("b", "grep", "2")]


async def test_geminis_signature_goes_back_with_its_call(provider):
    signature = {"google": {"thought_signature": "c2lnbmVk"}}
    said = await sent_back(provider, calling("grep", "{}", id="a"), chunk(tool_calls=[{"extra_content": signature}]))
    [call] = said["tool_calls"]
    assert (call["extra_content"], call["function"]) == (signature, {"name": "grep", "arguments": "{}"})


@pytest.mark.parametrize(
    "thought", [{"reasoning": "Hmm."}, {"reasoning_content": "Hmm."}, {"content": "<think>Hmm.</think>"}]
)
async def test_thinking_goes_back_as_it_came_and_in_no_other_field(provider, thought):
    said = await sent_back(provider, chunk(**thought), calling("grep", "{}", id="a"))
    assert {name: value for name, value in said.items() if value and name not in ("role", "tool_calls")} == thought


async def test_azures_filter_may_overrule_a_reply_that_had_ended(provider):
    opening, note = {"choices": [], "prompt_filter_results": []}, {"choices": [{"content_filter_results": {}}]}
    passed = [opening, chunk(content="Text"), note, chunk("stop"), note]
    provider.script(stream(*passed), stream(*passed, {"choices": [{"finish_reason": "content_filter"}]}))
    assert [(await complete(provider)).outcome for _ in range(2)] == ["finished", "content_filter"]


async def test_geminis_filter_gives_its_reason(provider):
    provider.script(stream({"choices": [{"finish_reason": "content_filter: RECITATION"}]}))
    assert (await complete(provider)).shortfall == "was blocked by the provider's content filter (RECITATION)"


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 405}, Tokens(100, 305)),
        (
            {
                "prompt_tokens": 100,
                "completion_tokens": 5,
                "prompt_tokens_details": {"cached_tokens": 64, "created_cache_tokens": 32},
            },
            Tokens(100, 5, 64, 32),
        ),
        (None, Tokens(PROMPT.tokens, 2)),
    ],
    ids=["thinking in the total", "vLLM's cache", "estimated"],
)
async def test_usage_is_read_as_each_provider_counts_it(provider, usage, tokens):
    provider.script(stream(chunk("stop", content="Text"), {"choices": [], "usage": usage}))
    assert (await complete(provider)).tokens == tokens


async def test_ollama_is_known_on_any_port(provider):
    provider.script(
        stream(chunk("stop", content="No."), {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": 2}})
    )
    with pytest.raises(DependencyError, match="only 2 tokens"):
        await complete(provider)


async def test_a_server_that_ignores_stream_is_read_too(provider):
    calls = [{"id": id, "function": {"name": "grep", "arguments": "{}"}} for id in "ab"]
    choice = {"message": {"content": "Two.", "tool_calls": calls}, "finish_reason": "tool_calls"}
    provider.script(Raw(200, json.dumps({"choices": [choice]})))
    completion = await complete(provider, WITH_TOOLS)
    assert completion.parts == [Text("Two."), ToolCall("a", "grep", "{}"), ToolCall("b", "grep", "{}")]


def test_the_stand_in_streams_chunks_that_openais_own_types_accept(provider):
    provider.script(uses(("grep", {"pattern": "x"}), text="One."))
    request = {"model": "x", "messages": [{"role": "user", "content": "Hi"}], "stream_options": {"include_usage": True}}
    body = httpx2.post(f"{provider.url}/v1/chat/completions", json=request | {"stream": True}, trust_env=False).text
    *chunks, end = (line.removeprefix("data: ") for line in body.split("\n\n") if line)
    assert end == "[DONE]"
    assert [ChatCompletionChunk.model_validate_json(each) for each in chunks][-1].usage.total_tokens > 0
