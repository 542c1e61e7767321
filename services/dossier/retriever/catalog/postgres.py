"""Connections to PostgreSQL that give up on a server which has frozen.

Its kernel still acknowledges every packet, so no TCP option notices, and it can't enforce a `statement_timeout` itself.
A limit on each statement would end long deletes and waits for another writer too. So a silent server is asked a
question on a second connection, and is given up only if it leaves that unanswered as well.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.errors import ConnectionTimeout

REST_SECONDS = 2
"""After a timeout, attempts fail at once for this long, so that those queued for a thread don't each wait in turn."""


class _Connection(psycopg.Connection[Any]):
    patience: float
    on_silence: Callable[[], None]
    """Called after each `patience` seconds without a byte. Raises `ConnectionTimeout` to end the wait."""

    def wait(self, gen: PQGen[RV], *args: Any, **options: Any) -> RV:
        try:
            return super().wait(self._watch(gen), *args, **options)
        except ConnectionTimeout:
            self.pgconn.finish()
            raise

    def _watch(self, steps: PQGen[RV]) -> PQGen[RV]:
        """psycopg resumes a statement when its socket is ready, and also ten times a second while it is not."""
        try:
            wanted, heard = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard = time.monotonic()
                elif time.monotonic() - heard > self.patience:
                    self.on_silence()
                    heard = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: RV = end.value
            return result


class Server:
    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._resting_until = 0.0

    def connect(self, parameters: dict[str, Any]) -> psycopg.Connection[Any]:
        return self._open(parameters, partial(self._require_answer, parameters))

    def _open(self, parameters: dict[str, Any], on_silence: Callable[[], None]) -> _Connection:
        if time.monotonic() < self._resting_until:
            raise ConnectionTimeout("the server does not answer")
        options: dict[str, Any] = {
            "client_encoding": "utf8",
            "connect_timeout": self._patience,
            # These end a connection whose packets are lost, even if new connections get through.
            "keepalives_idle": self._patience,
            "keepalives_interval": 1,
            "tcp_user_timeout": 1000 * self._patience,
        }
        try:
            connection = _Connection.connect(**parameters | options)
        except ConnectionTimeout:
            self._give_up()
        connection.patience, connection.on_silence = self._patience, on_silence
        return connection

    def _require_answer(self, parameters: dict[str, Any]) -> None:
        try:
            # A query, since a pooler in front of a frozen server still accepts connections.
            with self._open(parameters | {"autocommit": True}, self._give_up) as probe:
                probe.execute("SELECT 1")
        except ConnectionTimeout:
            raise
        except psycopg.OperationalError:
            pass  # A refusal, such as for too many connections, is an answer.

    def _give_up(self) -> NoReturn:
        self._resting_until = time.monotonic() + REST_SECONDS
        raise ConnectionTimeout("the server does not answer")
