"""SIGTERM, as `docker compose stop` sends it, to real processes with a request in flight."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dossier.api.errors import DependencyError
from tests.standins import vllm
from tests.standins.messages import MessagesStandin, Reply
from tests.support.processes import ServiceProcess
from tests.support.servers import wait_until

DOCUMENTS = [{"id": "pay", "text": "The bonus is paid in March."}]


def terminate(service):
    """Returns once it takes no new connection."""

    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", service.port)) != 0

    service.process.terminate()
    wait_until(refuses)


def test_the_retriever_finishes_a_running_episode_and_closes_its_stores(tmp_path):
    release = threading.Event()
    with (
        vllm.VllmStandin(vllm.Reply(release, vllm.search("bonus")), vllm.list_all_shown) as engine,
        ServiceProcess("retriever", data_dir=tmp_path, vllm_urls=engine.url) as retriever,
        ThreadPoolExecutor() as pool,
    ):
        retriever.client.add_documents("default", DOCUMENTS)
        search = pool.submit(retriever.client.retrieve, "When is the bonus paid?", deadline_s=300)
        wait_until(lambda: engine.calls)
        terminate(retriever)
        release.set()

        assert search.result().stop_reason == "concluded"
        assert [result.document_id for result in search.result().results] == ["pay"]
        assert retriever.process.wait(120) == 0
    assert list(tmp_path.rglob("chroma.seal")), (
        "without the mark of a clean close, the next start builds the index again"
    )


def test_the_answerer_finishes_a_running_answer(start_retriever):
    release = threading.Event()
    with (
        MessagesStandin(lambda call: Reply([release, f"In March. {call.cite('paid in March')}"])) as model,
        ServiceProcess("answerer", retriever_url=start_retriever().url, **model.settings) as answerer,
        ThreadPoolExecutor() as pool,
    ):
        answer = pool.submit(answerer.client.answer, "When is the bonus paid?", documents=DOCUMENTS)
        wait_until(model.called.is_set)
        terminate(answerer)
        release.set()

        assert answer.result().status == "answered"
        assert answerer.process.wait(120) == 0


def test_a_request_that_outlasts_the_drain_ends_in_an_error_and_the_process_exits(start_retriever):
    with (
        MessagesStandin(Reply([threading.Event()])) as model,
        ServiceProcess("answerer", retriever_url=start_retriever().url, drain_s=1, **model.settings) as answerer,
        ThreadPoolExecutor() as pool,
    ):
        answer = pool.submit(answerer.client.answer, "When is the bonus paid?", documents=DOCUMENTS, deadline_s=300)
        wait_until(model.called.is_set)
        terminate(answerer)

        assert answerer.process.wait(120) == 0
        with pytest.raises(DependencyError):
            answer.result()
