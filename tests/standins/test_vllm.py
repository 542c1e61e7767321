import json
from pathlib import Path

import httpx2
import pytest

from tests.standins.vllm import Reply, VllmStandin

RECORDED = sorted((Path(__file__).parent / "wire").glob("vllm_*.json"))


def comparable(value):
    """Without what differs between two replies of the same server."""
    if isinstance(value, list):
        return [comparable(item) for item in value]
    if isinstance(value, dict):
        unique = {"created"} | ({"id"} if value.get("object") != "model" else set())
        return {key: "unique" if key in unique else comparable(item) for key, item in value.items()}
    return value


def events(text):
    *frames, done, rest = text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", "")
    return [json.loads(frame.removeprefix("data: ")) for frame in frames]


def test_the_recordings_are_there():
    assert len(RECORDED) == 11


@pytest.mark.parametrize("path", RECORDED, ids=lambda path: path.stem)
def test_the_standin_answers_as_the_real_vllm_did(path):
    recording = json.loads(path.read_text())
    request, expected = recording["request"], recording["response"]
    body = request["json"]
    if body and isinstance(body["prompt"], str):
        body["prompt"] = [13] * int(body["prompt"].strip("<").split()[0])
    # What the recorded model wrote, and more, so that stopping is the stand-in's own doing.
    tokens = [*(body or {}).get("allowed_token_ids", []), 126026, 8663, 194772, 5521, 13, 13]

    with VllmStandin(Reply(tokens)) as vllm, httpx2.Client(base_url=vllm.url, trust_env=False, timeout=120) as http:
        response = http.request(request["method"], request["path"], json=body)

    assert (response.status_code, response.headers.get("content-type")) == (
        expected["status"],
        expected["content_type"],
    )
    if body and body.get("stream"):
        assert comparable(events(response.text)) == comparable(events(expected["body"]))
    else:
        assert comparable(response.json() if response.text else "") == comparable(expected["body"])
