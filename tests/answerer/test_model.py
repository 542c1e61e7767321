import json
import logging
from pathlib import Path

import httpx
import pytest

from dossier.answerer.model import AnswerModel
from dossier.answerer.settings import ModelSettings
from dossier.api.errors import DependencyError
from dossier.llm.model import Message
from tests.standins.messages import MessagesStandin, Raw, Reply


def recorded(name):
    return json.loads((Path(__file__).parent / "wire" / name).read_text())["response"]


async def complete(standin, max_tokens=None, on_text=None, **settings):
    model = AnswerModel(ModelSettings(**standin.settings | settings))
    try:
        return await model.complete("Be brief.", [Message("user", "a secret contract")], max_tokens, on_text)
    finally:
        await model.close()


async def test_only_the_portable_fields_are_sent_and_thinking_is_left_out():
    with MessagesStandin(Reply("The answer.", thinking="Hmm.")) as standin:
        completion = await complete(standin)
    assert (completion.text, completion.finished) == ("The answer.", True)
    assert standin.calls[0].body == {
        "model": "standin",
        "max_tokens": 8192,
        "system": "Be brief.",
        "messages": [{"role": "user", "content": "a secret contract"}],
        "stream": True,
    }


@pytest.mark.parametrize("suffix", ["/", "/v1", "/v1/", "/v1/messages"])
async def test_a_base_url_may_end_in_v1(suffix):
    with MessagesStandin("ok") as standin:
        assert (await complete(standin, answer_base_url=standin.url + suffix)).text == "ok"


@pytest.mark.parametrize("key", [None, "ours"])
async def test_no_anthropic_variable_has_any_effect(key, monkeypatch, tmp_path, caplog):
    with MessagesStandin("ok") as standin, MessagesStandin("elsewhere") as elsewhere:
        await complete(standin, answer_api_key=key)
        for name in ("API_KEY", "AUTH_TOKEN", "PROFILE", "IDENTITY_TOKEN", "FEDERATION_RULE_ID", "ORGANIZATION_ID"):
            monkeypatch.setenv(f"ANTHROPIC_{name}", "stray")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", elsewhere.url)
        monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Api-Key: stray\nAuthorization: stray\nX-Other: stray")
        monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
        caplog.set_level(logging.DEBUG, "anthropic")  # as ANTHROPIC_LOG=debug does on import
        await complete(standin, answer_api_key=key)
    clean, polluted = standin.calls
    assert polluted.headers == clean.headers
    assert (clean.headers.get("x-api-key"), clean.headers.get("authorization")) == (key, key and f"Bearer {key}")
    assert not elsewhere.calls
    assert "secret" not in caplog.text


async def test_a_local_model_is_never_reached_through_a_proxy(monkeypatch):
    with MessagesStandin("ok") as standin, MessagesStandin() as proxy:
        for name in ("http_proxy", "all_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert (await complete(standin)).text == "ok"


async def test_a_redirect_is_not_followed():
    with MessagesStandin("elsewhere") as elsewhere:
        moved = Raw(307, headers={"location": f"{elsewhere.url}/v1/messages"})
        with MessagesStandin(moved) as standin, pytest.raises(DependencyError, match="307"):
            await complete(standin)
    assert not elsewhere.calls


async def test_llama_cpp_s_recorded_stream_is_read_with_its_cached_tokens():
    stream = recorded("llamacpp_anthropic_stream.json")
    with MessagesStandin(Raw(200, stream["body"], stream["content_type"])) as standin:
        completion = await complete(standin)
    assert (completion.text, completion.stop_reason) == ("Paris, the", "max_tokens")
    assert (completion.input_tokens, completion.output_tokens) == (34, 3)


async def test_a_server_that_ignores_stream_is_read_too():
    whole = recorded("llamacpp_anthropic.json")
    with MessagesStandin(Raw(200, json.dumps(whole["body"]), whole["content_type"])) as standin:
        completion = await complete(standin)
    assert (completion.text, completion.output_tokens) == (whole["body"]["content"][0]["text"], 60)


def test_the_stand_in_streams_the_events_that_llama_cpp_does():
    def shapes(body):
        events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: ")]
        return [{name: set(value) if isinstance(value, dict) else None for name, value in e.items()} for e in events]

    with MessagesStandin(Reply(["Paris", ",", " the"], "max_tokens")) as standin:
        request = {"model": "x", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
        body = httpx.post(f"{standin.url}/v1/messages", json=request, trust_env=False).text
    assert shapes(body) == shapes(recorded("llamacpp_anthropic_stream.json")["body"])


@pytest.mark.parametrize(("text", "on_text"), [("", None), ("", [].append), ("half", None)])
async def test_a_passing_refusal_or_a_cut_reply_that_nobody_saw_is_tried_again(text, on_text):
    with MessagesStandin(Raw(529), Reply(text, ending="cut"), "ok") as standin:
        assert (await complete(standin, on_text=on_text)).text == "ok"


@pytest.mark.parametrize("step", [Raw(429, headers={"retry-after": 3600}), Raw(400), Reply("half", ending="cut")])
async def test_a_long_wait_a_bad_request_or_half_a_streamed_reply_is_not_tried_again(step):
    with MessagesStandin(step, "ok") as standin, pytest.raises(DependencyError):
        await complete(standin, on_text=[].append)
    assert len(standin.calls) == 1


async def test_a_server_that_ignores_max_tokens_is_hung_up_on():
    with MessagesStandin("again and " * 1_000) as standin:
        completion = await complete(standin, max_tokens=10)
    assert completion.stop_reason == "max_tokens"
    assert len(completion.text) < 200
