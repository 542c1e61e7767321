import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest


def events(response):
    frames = [frame.splitlines() for frame in response.text.split("\n\n") if frame.startswith("event")]
    return [(name.removeprefix("event: "), json.loads(data.removeprefix("data: "))) for name, data in frames]


def test_a_stream_ends_in_the_body_of_the_plain_reply(start):
    http = start().http
    job = {"steps": ["emit"], "text": "a\u2028b\nc\x85d"}
    streamed = http.post("/jobs/a", json=job | {"stream": True})
    assert [name for name, _ in events(streamed)] == ["progress", "result"]
    assert events(streamed)[-1][1] == http.post("/jobs/a", json=job).json()
    assert streamed.headers["x-accel-buffering"] == "no"


@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_before_the_first_event_is_an_http_status(start, stream):
    response = start().http.post("/jobs/a", json={"steps": ["refuse"], "stream": stream})
    assert (response.status_code, response.headers["retry-after"]) == (429, "7")
    assert response.headers["content-type"] == "application/problem+json"


@pytest.mark.parametrize(("step", "status"), [("refuse", 429), ("crash", 500)])
def test_a_later_failure_is_the_last_event_and_counts_under_its_status(start, step, status):
    http = start().http
    name, problem = events(http.post("/jobs/a", json={"steps": ["emit", step], "stream": True}))[-1]
    assert (name, problem["status"]) == ("error", status)
    assert f'method="POST",route="/jobs/{{name}}",status="{status}"' in http.get("/metrics").text


def test_a_silent_stream_has_heartbeats(start):
    with start(heartbeat_s=0.01).http.stream("POST", "/jobs/a", json={"steps": ["hang"], "stream": True}) as response:
        assert next(response.iter_lines()) == ": heartbeat"


@pytest.mark.parametrize("stream", [False, True])
def test_work_is_cancelled_when_the_client_hangs_up(start, stream):
    service = start()
    body = json.dumps({"steps": ["emit", "hang"], "stream": stream})
    head = f"POST /jobs/a HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", service.port)) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        assert service.app.state.waiting.wait(60)
        assert not service.app.state.cancelled.is_set()
    assert service.app.state.cancelled.wait(60)


@pytest.mark.parametrize("stream", [False, True])
def test_a_request_that_outlasts_the_drain_is_told_to_come_again(start, stream):
    service = start()
    job = {"steps": ["emit", "hang"], "stream": stream}
    with ThreadPoolExecutor() as threads:
        asking = threads.submit(httpx2.post, f"{service.url}/jobs/a", json=job, timeout=120, trust_env=False)
        assert service.app.state.waiting.wait(60)
        service.stop()
    name, problem = events(asking.result())[-1] if stream else ("error", asking.result().json())
    assert (name, problem["status"], problem["code"]) == ("error", 503, "stopping")
