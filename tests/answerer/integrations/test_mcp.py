import asyncio
import json
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import httpx2
import openai
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from dossier.client import AsyncClient
from tests.answerer.integrations.corpus import ADMIN_KEY, AGREEMENT, HR_KEY, QUESTION, two_claims
from tests.answerer.integrations.test_openai_chat import complete
from tests.standins.messages import Raw, Reply
from tests.support.processes import DOSSIER, environment
from tests.support.servers import wait_until

ASKED = {"query": QUESTION, "collections": ["hr"]}
AGREEMENT_ID = {"collection": "hr", "document_id": "staff/agreement.md"}
both_protocols = pytest.mark.parametrize("mode", ["auto", "legacy"])


@asynccontextmanager
async def connect(service, key=HR_KEY, mode="auto", **headers):
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False, verify=False) as http,
        Client(streamable_http_client(f"{service.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


async def call(service, tool, arguments=None, **connection):
    async with connect(service, **connection) as client:
        return await client.call_tool(tool, arguments)


def problem(result):
    assert result.is_error
    return json.loads(result.content[0].text)


@both_protocols
async def test_five_read_only_tools_are_listed(answerer, mode):
    async with connect(answerer, mode=mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}

    assert set(tools) == {"retrieve", "answer", "read_document", "list_collections", "list_documents"}
    assert all(tool.annotations.read_only_hint and tool.output_schema for tool in tools.values())
    assert tools["retrieve"].input_schema["required"] == ["query"]
    assert "stream" not in tools["answer"].input_schema["properties"]


@both_protocols
async def test_a_result_of_retrieve_can_be_read_again_from_its_document(answerer, mode):
    async with connect(answerer, mode=mode) as client:
        found = await client.call_tool("retrieve", {**ASKED, "where": {"year": {"$gte": 2024}}})
        [result] = found.structured_content["results"]
        place = {name: result[name] for name in ("collection", "document_id", "version", "start")}
        page = await client.call_tool("read_document", {**place, "max_characters": result["end"] - result["start"]})

    assert result["document_id"] == "staff/agreement.md"
    assert page.structured_content["text"] == result["text"]
    assert json.loads(found.content[0].text) == found.structured_content


async def test_the_pages_of_a_document_add_up_to_it(answerer):
    pages, start = [], 0
    async with connect(answerer) as client:
        while start is not None:
            page = await client.call_tool("read_document", {**AGREEMENT_ID, "start": start, "max_characters": 25})
            pages.append(page.structured_content["text"])
            start = page.structured_content["next_start"]

    assert pages == [AGREEMENT[:25], AGREEMENT[25:50], AGREEMENT[50:]]


async def test_documents_are_listed_by_page_by_name_and_by_metadata(answerer):
    async def listed(**arguments):
        page = (await call(answerer, "list_documents", {"collection": "hr", **arguments})).structured_content
        return [document["id"] for document in page["documents"]], page["next_cursor"]

    first, cursor = await listed(limit=1)

    assert (first, await listed(cursor=cursor)) == (["handbook.md"], (["staff/agreement.md"], None))
    assert await listed(search="agreement") == await listed(where={"year": {"$gte": 2024}})
    assert await listed(search="agreement") == (["staff/agreement.md"], None)


@pytest.mark.parametrize("tool", ["retrieve", "answer"])
async def test_a_call_ends_before_common_clients_give_up_unless_it_asks_for_longer(answerer, monkeypatch, tool):
    sent, retrieve = [], AsyncClient.retrieve

    def noted(client, request, **options):
        sent.append(request.model_dump(exclude_unset=True)["deadline_s"] * (2 if tool == "answer" else 1))
        return retrieve(client, request, **options)

    monkeypatch.setattr(AsyncClient, "retrieve", noted)
    async with connect(answerer) as client:
        schema = {each.name: each.input_schema for each in (await client.list_tools()).tools}[tool]
        await client.call_tool(tool, ASKED)
        await client.call_tool(tool, ASKED | {"deadline_s": 200})

    assert (schema["properties"]["deadline_s"]["default"], sent) == (50, [50, 200])


async def test_each_key_lists_its_own_collections(answerer):
    async def names(key):
        listing = await call(answerer, "list_collections", key=key)
        return [collection["name"] for collection in listing.structured_content["collections"]]

    assert await asyncio.gather(names(HR_KEY), names(ADMIN_KEY)) == [["hr"], ["hr", "legal"]]


@pytest.mark.parametrize(("key", "status"), [(None, 401), ("not-a-key", 401), (HR_KEY, 403)])
async def test_no_tool_reads_a_collection_without_its_key(answerer, model, key, status):
    calls = {
        "retrieve": {"query": "prices", "collections": ["legal"]},
        "answer": {"query": "prices", "collections": ["legal"]},
        "read_document": {"collection": "legal", "document_id": "prices.md"},
        "list_documents": {"collection": "legal"},
    }
    async with connect(answerer, key) as client:
        refusals = [problem(await client.call_tool(tool, arguments)) for tool, arguments in calls.items()]

    assert [refusal["status"] for refusal in refusals] == [status] * 4
    assert not model.calls


@pytest.mark.parametrize(
    ("tool", "arguments", "status", "cause"),
    [
        ("retrieve", {**ASKED, "document_id": "handbook.md"}, 422, "document_id"),
        ("retrieve", {**ASKED, "top_k": 99}, 422, "top_k"),
        ("answer", {"query": QUESTION, "collections": ["sales"]}, 404, "sales"),
        ("read_document", {**AGREEMENT_ID, "document_id": "none.md"}, 404, "none.md"),
        ("read_document", {**AGREEMENT_ID, "version": "earlier"}, 410, "version"),
        ("read_document", {**AGREEMENT_ID, "start": 9_000}, 422, f"{len(AGREEMENT)} characters"),
    ],
)
async def test_a_mistake_is_a_tool_error_that_names_its_cause(answerer, tool, arguments, status, cause):
    refusal = problem(await call(answerer, tool, arguments, key=ADMIN_KEY))

    assert refusal["status"] == status
    assert cause in refusal["detail"]


async def test_an_unknown_tool_is_refused_with_the_choices(answerer):
    async with connect(answerer) as client:
        with pytest.raises(MCPError, match="read_document"):
            await client.call_tool("search")


async def test_where_only_the_answer_model_failed_the_agent_still_gets_the_evidence(answerer, model):
    model.script(Raw(500))

    assert problem(await call(answerer, "answer", ASKED))["retrieval"]["results"]


@both_protocols
async def test_progress_is_reported_and_giving_up_stops_the_model(answerer, model, mode):
    model.script(Reply(["The bonus", threading.Event()]))
    progressed = asyncio.Event()

    async def on_progress(progress, total, message):
        progressed.set()

    async with connect(answerer, mode=mode) as client:
        asking = asyncio.create_task(client.call_tool("answer", ASKED, progress_callback=on_progress))
        await asyncio.wait_for(progressed.wait(), 120)
        await asyncio.to_thread(wait_until, lambda: model.calls)
        asking.cancel()

    await asyncio.to_thread(wait_until, model.calls[0].hung_up.is_set)


async def test_it_serves_under_any_host_name(answerer):
    assert not (await call(answerer, "list_collections", Host="dossier.corp.invalid")).is_error


async def test_its_latency_is_counted_under_its_own_route(answerer):
    await call(answerer, "list_collections")

    assert 'route="/mcp",status="200"' in answerer.http.get("/metrics").text


async def test_a_tool_error_is_counted_under_its_own_status(answerer):
    await call(answerer, "read_document", {**AGREEMENT_ID, "version": "earlier"})

    wait_until(lambda: 'route="/mcp",status="410"' in answerer.http.get("/metrics").text, timeout=30)


def test_another_sites_page_is_refused(answerer):
    reply = answerer.http.post("/mcp", json={}, headers={"Origin": "https://other.invalid"})

    assert (reply.status_code, reply.json()["code"]) == (403, "cross_site_request")


@both_protocols
async def test_the_command_serves_the_same_tools_over_stdio(answerer, model, mode, tmp_path):
    model.script(two_claims)
    settings = environment(answerer_url=answerer.url, api_key=HR_KEY)
    command = StdioServerParameters(command=DOSSIER[0], args=[*DOSSIER[1:], "mcp"], env=settings, cwd=tmp_path)

    async with Client(command, mode=mode) as client:
        answered = await client.call_tool("answer", ASKED)
        refused = await client.call_tool("retrieve", {**ASKED, "collections": ["legal"]})

    assert answered.structured_content["claims"] == (await call(answerer, "answer", ASKED)).structured_content["claims"]
    assert problem(refused)["status"] == 403


def test_the_command_line_starts_without_importing_the_sdk():
    check = "import sys, dossier.cli.main; print('mcp' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "False"


async def test_one_question_by_every_route_streamed_or_not_gives_the_same_citations(answerer, model):
    model.script(two_claims)
    dossier = answerer.client.with_key(HR_KEY)
    http = httpx2.Client(trust_env=False, verify=False)
    chat = openai.OpenAI(base_url=f"{answerer.url}/openai/v1", api_key=HR_KEY, http_client=http).chat.completions
    asked = {"model": "hr", "messages": [{"role": "user", "content": QUESTION}]}

    plain = dossier.answer(**ASKED).model_dump(mode="json")
    others = [
        dossier.answer(**ASKED, on_event=lambda event: None).model_dump(mode="json"),
        (await call(answerer, "answer", ASKED)).structured_content,
        chat.create(**asked).dossier,
        list(chat.create(**asked, stream=True))[-1].dossier,
    ]

    assert len(plain["citations"]) == 2
    assert [(other["claims"], other["citations"]) for other in others] == [(plain["claims"], plain["citations"])] * 4


async def test_a_doubtful_claim_is_marked_in_the_text_of_every_route(answerer, model):
    model.script(lambda asked: f"Notice is about <derived>2 months</derived>. {asked.cite('Notice is 60 days')}")

    plain = answerer.client.with_key(HR_KEY).answer(**ASKED)
    tool = (await call(answerer, "answer", ASKED)).structured_content
    chat = complete(answerer).choices[0].message.content

    assert (tool["status"], tool["support"], tool["answer"]) == ("partial", "doubtful", plain.answer)
    assert "[doubtful: " in plain.answer
    assert "**Doubtful: " in chat
    assert "**Status: partial.**" in chat
