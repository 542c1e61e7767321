"""SIGTERM, as `docker compose stop` sends it, to real processes with a request in flight."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from dossier.api.errors import DependencyError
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
        answer = pool.submit(answerer.client.answer, "When is the bonus paid?", documents=DOCUMENTS, deadline_s=600)
        wait_until(model.called.is_set)
        terminate(answerer)

        assert answerer.process.wait(120) == 0
        with pytest.raises(DependencyError):
            answer.result()
