import inspect
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dossier.api import errors
from dossier.api.answer import AnswerRequest, AnswerResponse
from dossier.api.events import ActionEvent, ClaimEvent
from dossier.api.extract import ExtractRequest
from dossier.api.retrieve import RetrieveRequest
from dossier.api.scope import ScopeRequest
from dossier.client import AsyncClient, Client, apages, options, pages
from tests.support.processes import free_port

TERMS = [{"id": "terms", "text": "Payment is due\u2028in 30 days."}]


@pytest.fixture(scope="module")
def answerer(start_module_retriever, start_module_answerer):
    service = start_module_answerer(start_module_retriever())
    service.client.add_documents("default", TERMS)
    return service


@pytest.mark.parametrize("document_id", ["a/b c.txt", "50% #1?.txt", "a%2Fb", "/x//y/", "résumé 合同", "files/x"])
def test_any_id_makes_the_round_trip(answerer, document_id):
    client = answerer.client
    written = client.upload_file("ids", "note.txt", b"First.", document_id=document_id).documents[0]
    assert client.get_document("ids", document_id).id == document_id
    assert client.download_file("ids", document_id) == b"First."
    client.upload_file("ids", "note.txt", b"Second.", document_id=document_id)
    with pytest.raises(errors.GoneError):
        client.get_document("ids", document_id, version=written.version)
    client.delete_document("ids", document_id)
    assert client.list_documents("ids").documents == []


@pytest.mark.parametrize("document_id", ["..", "\udcff"])
def test_an_id_that_a_url_would_change_deletes_nothing(answerer, document_id):
    with pytest.raises(errors.InvalidError):
        answerer.client.delete_document("default", document_id)
    assert answerer.client.scope(limit=0).totals.documents == 1


def test_a_stream_gives_typed_events_and_then_the_result(answerer):
    *events, result = answerer.client.stream(AnswerRequest(query="When is payment due?", cache=False))
    assert {ActionEvent, ClaimEvent} <= {type(event) for event in events}
    assert isinstance(result, AnswerResponse)
    assert result.retrieval.results[0].text == TERMS[0]["text"]


async def test_the_async_client_gives_the_same(answerer):
    events = []
    async with AsyncClient(answerer.url) as client:
        called = await client.answer("When is payment due?", on_event=events.append)
        *_, streamed = [item async for item in client.stream(AnswerRequest(query="When is payment due?"))]
        with pytest.raises(errors.NotFoundError):
            await client.retrieve("fee", collections=["unknown"], on_event=events.append)
    assert events
    assert called.citations == streamed.citations == answerer.client.answer("When is payment due?").citations != []


def test_a_bad_argument_is_an_invalid_error_that_names_it(answerer):
    with pytest.raises(errors.InvalidError, match="top_k"):
        answerer.client.retrieve("fee", top_k=0)


def test_an_error_carries_the_id_that_finds_it_in_the_logs(answerer):
    with pytest.raises(errors.NotFoundError) as refused:
        answerer.client.get_trace("unknown")
    assert refused.value.request_id


@pytest.mark.parametrize("url", ["localhost:8002", "http://", "http://localhost:port", "http://localhost:80020"])
def test_a_mistyped_address_is_an_invalid_error(url):
    with pytest.raises(errors.InvalidError, match="not an address"):
        Client(url)


def test_a_service_that_is_down_is_unavailable():
    with Client(f"http://127.0.0.1:{free_port()}") as client, pytest.raises(errors.UnavailableError, match="reach"):
        client.list_collections()


@pytest.mark.parametrize(
    ("status", "body", "streamed", "expected"),
    [
        (200, b"<html>Sign in</html>", False, errors.BadGatewayError),
        (504, b"<html>Gateway Time-out</html>", False, errors.DeadlineError),
        (200, b'event: progress\ndata: {"stage": "queued"}\n\n', True, errors.BadGatewayError),
        (
            200,
            b'event: error\ndata: {"title":"","status":429,"code":"c","detail":"d"}\n\n',
            True,
            errors.OverloadedError,
        ),
    ],
)
def test_a_foreign_or_cut_reply_is_a_typed_error(status, body, streamed, expected):
    class Reply(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Reply) as server, Client(f"http://127.0.0.1:{server.server_port}") as client:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(expected):
            client.retrieve("fee", on_event=[].append if streamed else None)


@pytest.mark.parametrize(
    ("keywords", "request_type"),
    [
        (options.PageOptions, ScopeRequest),
        (options.RetrieveOptions, RetrieveRequest),
        (options.AnswerOptions, AnswerRequest),
        (options.ExtractOptions, ExtractRequest),
    ],
)
def test_the_typed_keywords_are_the_requests_fields(keywords, request_type):
    assert keywords.__optional_keys__ == request_type.model_fields.keys() - {"query", "fields", "stream"}


async def test_pages_follow_the_cursor_to_the_end(answerer):
    answerer.client.add_documents("paged", [{"id": f"d{number}", "text": "Net 30."} for number in range(5)])
    blocking = [len(page.documents) for page in pages(answerer.client.list_documents, "paged", limit=2)]
    async with AsyncClient(answerer.url) as client:
        awaited = [len(page.documents) async for page in apages(client.scope, collections=["paged"], limit=2)]
    assert blocking == awaited == [2, 2, 1]


@pytest.fixture
def scripted():
    """A server that gives `replies` in turn, each a status and a body, and keeps the requests' bodies in `received`."""

    class Reply(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(self.rfile.read(int(self.headers["Content-Length"])))
            status, body = server.replies.pop(0)
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Reply) as server:
        server.received, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


BUSY = json.dumps({"title": "", "status": 429, "code": "overloaded", "detail": "Busy.", "retry_after_s": 1})
WRITTEN = '{"documents": []}'


def test_a_waiting_client_sends_the_whole_file_again_after_a_429(scripted, tmp_path):
    scripted.replies = [(429, BUSY), (200, WRITTEN)]
    (path := tmp_path / "a.txt").write_text("Net 30.")
    with Client(scripted.url, wait_s=5) as client, path.open("rb") as content:
        client.upload_file("hr", "a.txt", content)
    assert [b"Net 30." in body for body in scripted.received] == [True, True]


async def test_waiting_ends_with_its_allowance_and_is_off_by_default(scripted):
    scripted.replies = [(429, BUSY)] * 3
    async with AsyncClient(scripted.url) as client:
        for waiting, requests in ((client, 1), (client.with_waiting(1), 3)):
            with pytest.raises(errors.OverloadedError):
                await waiting.retrieve("fee")
            assert len(scripted.received) == requests


def test_a_stream_is_tried_again_only_while_it_has_given_nothing_but_progress(scripted):
    refused = f"event: error\ndata: {BUSY}\n\n"
    scripted.replies = [
        (200, 'event: progress\ndata: {"stage": "queued"}\n\n' + refused),
        (200, 'event: action\ndata: {"turn": 1}\n\n' + refused),
    ]
    with Client(scripted.url, wait_s=5) as client, pytest.raises(errors.OverloadedError):
        list(client.stream(RetrieveRequest(query="fee")))
    assert len(scripted.received) == 2


def test_values_of_a_later_release_are_accepted(answerer, scripted):
    later = answerer.client.answer("When is payment due?").model_dump(mode="json") | {"status": "novel"}
    later["retrieval"] |= {"policy": "novel", "stop_reason": "novel"}
    later["claims"][0]["problems"] = ["novel"]
    scripted.replies = [(200, json.dumps(later))]
    with Client(scripted.url) as client:
        assert client.answer("fee").model_dump(mode="json") == later


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_help_shows_a_methods_own_parameters(kind):
    assert {"query", "collections", "top_k"} <= inspect.signature(kind.retrieve).parameters.keys()
    assert inspect.signature(kind.answer).return_annotation is AnswerResponse
    assert kind.upload_file.__name__ == "upload_file"
