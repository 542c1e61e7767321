"""Threads that keys take turns on, and whose work can end with its request."""

import asyncio
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from threading import local
from typing import Any, ParamSpec, TypeVar

from dossier.web.turns import Turn, Turns

P = ParamSpec("P")
T = TypeVar("T")

_KEYS_AT_ONCE = 4


class _Running(local):
    result: Future[Any] | None = None


_running = _Running()


def stop_if_abandoned() -> None:
    """Call this in a long loop. On one of these threads, it raises once nobody waits for the result."""
    if _running.result is not None and _running.result.cancelled():
        raise CancelledError


class FairThreads(ThreadPoolExecutor):
    """`count` threads, and `spare` more for keys that have none. A service's `asyncio.to_thread` uses one."""

    def __init__(self, name: str, count: int, *, spare: int) -> None:
        super().__init__(count + spare, thread_name_prefix=name)
        self._turns = Turns(count, spare=spare)

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.submit(copy_context().run, work))

    def submit(self, work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        # Never marked as running, so that it can be cancelled for `stop_if_abandoned` to see.
        result: Future[T] = Future()
        turn = self._turns.ask()
        turn.granted.add_done_callback(lambda _: self._start(turn, result, lambda: work(*args, **kwargs)))
        return result

    def _start(self, turn: Turn, result: Future[T], work: Callable[[], T]) -> None:
        try:
            super().submit(self._work, turn, result, work)
        except RuntimeError:  # The pool has been shut down.
            result.cancel()
            self._turns.release(turn)

    def _work(self, turn: Turn, result: Future[T], work: Callable[[], T]) -> None:
        _running.result = result
        try:
            with suppress(InvalidStateError):
                try:
                    stop_if_abandoned()
                    value = work()
                except BaseException as error:
                    result.set_exception(error)
                else:
                    result.set_result(value)
        finally:
            _running.result = None
            self._turns.release(turn)


def python_threads(name: str) -> FairThreads:
    """For long work in pure Python. A key gets one thread, however many of its requests wait or have left.

    Threads share one interpreter, so a second would be no faster, and would slow every other key's request.
    """
    return FairThreads(name, 1, spare=_KEYS_AT_ONCE - 1)
