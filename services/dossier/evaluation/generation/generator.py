"""Fill a task file, a seed at a time, until it has enough tasks or something runs out."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from dossier.answerer.model import is_local_only
from dossier.api.answer import ModelUsage
from dossier.api.errors import DependencyError, ForbiddenError, InvalidError, OverloadedError
from dossier.api.events import Emit, ProgressEvent, discard
from dossier.api.scope import ScopeRequest
from dossier.evaluation.generation.author import Author
from dossier.evaluation.generation.draft import TOO_EASY, RejectedError
from dossier.evaluation.generation.seeds import Seed, seeds
from dossier.evaluation.tasks import read_tasks
from dossier.journal import Journal, append_record
from dossier.llm.metered import CeilingError
from dossier.web.settings import WebSettings

_FAILURES_IN_A_ROW = 3

Stop = Literal["enough_tasks", "token_ceiling", "no_more_seeds"]


class Tried(BaseModel):
    seed: str
    easy_k: int = 0
    """Where one search solved its question, in how many results. A run that allows fewer tries it again."""


@dataclass(frozen=True)
class Summary:
    tasks: int
    """In the file, with those of earlier runs."""
    stop: Stop
    dropped: Counter[str]
    usage: ModelUsage


class Generator:
    def __init__(self, author: Author, out: Path, settings: WebSettings) -> None:
        self._author = author
        self._out = out
        self._settings = settings
        self._journal = Journal(out.with_name(f"{out.name}.tried"), Tried)
        self._tasks = read_tasks(out) if out.exists() else []
        self._dropped: Counter[str] = Counter()
        self._failures: list[Exception] = []
        self._at_ceiling = False

    async def run(self, count: int, concurrency: int = 1, shuffle: int = 0, emit: Emit = discard) -> Summary:
        """Each task is written as soon as it passes, and no seed that an earlier run settled is paid for again."""
        await self._refuse_local_only()
        self._refuse_another_collections_file()
        if not self._out.exists():
            self._journal.clear()
            self._out.parent.mkdir(parents=True, exist_ok=True)
            self._out.touch()
        settled = {entry.seed for entry in self._journal.read() if entry.easy_k <= self._author.easy_k}
        tried = settled | {task.id for task in self._tasks}
        waiting = seeds(self._author.client, self._author.collection, tried, shuffle)
        stop = await self._fill(waiting, count, concurrency, emit)
        return Summary(len(self._tasks), stop, self._dropped, self._author.metered.usage)

    async def _fill(self, waiting: AsyncIterator[Seed], count: int, concurrency: int, emit: Emit) -> Stop:
        while (missing := count - len(self._tasks)) > 0:
            emit(ProgressEvent(stage="writing tasks", done=len(self._tasks), total=count))
            if self._at_ceiling:
                return "token_ceiling"
            batch = [seed for _ in range(min(concurrency, missing)) if (seed := await anext(waiting, None))]
            if not batch:
                if self._failures:
                    raise self._failures[-1]
                return "no_more_seeds"
            await asyncio.gather(*map(self._try, batch))
            if len(self._failures) >= _FAILURES_IN_A_ROW:
                raise self._failures[-1]
        return "enough_tasks"

    async def _try(self, seed: Seed) -> None:
        tried = Tried(seed=seed.id)
        try:
            task = await self._author.write_task(seed)
            if any(other.text.casefold() == task.text.casefold() for other in self._tasks):
                raise RejectedError("duplicate")
            append_record(self._out, task)
            self._tasks.append(task)
        except RejectedError as rejection:
            self._dropped[rejection.reason] += 1
            if rejection.reason == TOO_EASY:
                tried.easy_k = self._author.easy_k
        except CeilingError:
            self._at_ceiling = True
            return
        except (DependencyError, OverloadedError) as error:
            self._dropped[error.code] += 1
            self._failures.append(error)
            return
        self._failures.clear()
        self._journal.add(tried)

    def _refuse_another_collections_file(self) -> None:
        if others := {task.collection for task in self._tasks} - {None, self._author.collection}:
            raise InvalidError(f"{self._out} has tasks about the collection {others.pop()!r}. Give another --out.")

    async def _refuse_local_only(self) -> None:
        collection = self._author.collection
        scope = ScopeRequest(collections=[collection], limit=0)
        if is_local_only(scope, (await self._author.client.scope(scope)).totals, self._settings):
            raise ForbiddenError(
                f"The collection {collection!r} is in DOSSIER_LOCAL_ONLY_COLLECTIONS, so its text never goes to the "
                "answer model. Write its questions yourself, or use another collection.",
                code="local_only",
            )
