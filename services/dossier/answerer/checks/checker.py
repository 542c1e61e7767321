"""All the checks of one request's claims, off the event loop and in the claims' order."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager

from dossier.answerer.checks.claims import check_claim
from dossier.answerer.checks.exceptions import check_exceptions
from dossier.answerer.checks.meaning import Meaning
from dossier.answerer.checks.parties import check_company
from dossier.answerer.checks.statements import Statement
from dossier.answerer.checks.threads import CHECKING
from dossier.answerer.checks.verdict import Verdict
from dossier.api.errors import DossierError
from dossier.api.retrieve import Result

Sources = Mapping[int, Result]


class Checker:
    def __init__(self, given: Sequence[str], meaning: Meaning) -> None:
        """`given` are the user's own words, the question first."""
        self._given = given
        self._meaning = meaning
        # A claim at a time, so that a key's short answer passes its long one.
        self._one_claim = asyncio.Lock()

    async def check(self, statement: Statement, sources: Sources) -> Verdict:
        async with self._one_claim:
            verdict = await CHECKING.run(lambda: self._by_code(statement, sources))
        return await self._meaning.check(verdict, list(sources.values())) if verdict.passed else verdict

    async def check_all(self, statements: Iterable[Statement], sources: Sources) -> list[Verdict]:
        verdicts: list[Verdict] = []
        async with self.in_order(sources, verdicts.append) as submit:
            submit(statements)
        return verdicts

    @asynccontextmanager
    async def in_order(
        self, sources: Sources, on_verdict: Callable[[Verdict], None]
    ) -> AsyncIterator[Callable[[Iterable[Statement]], None]]:
        """Gives a function that starts the checks of some statements, and returns at once.

        Each verdict is delivered as soon as all before it have been. The block ends when the last one has, even where
        the model broke off. Only cancelling drops the checks that are under way.
        """
        tasks: list[asyncio.Task[None]] = []

        async def deliver(statement: Statement, earlier: list[asyncio.Task[None]]) -> None:
            verdict = await self.check(statement, sources)
            await asyncio.gather(*earlier)
            on_verdict(verdict)

        def submit(statements: Iterable[Statement]) -> None:
            for statement in statements:
                tasks.append(asyncio.create_task(deliver(statement, tasks[-1:])))

        try:
            yield submit
        except DossierError:
            await asyncio.gather(*tasks)
            raise
        else:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    def _by_code(self, statement: Statement, sources: Sources) -> Verdict:
        verdict = check_claim(statement, sources, self._given)
        if not verdict.passed:
            return verdict
        company = check_company(verdict, sources.values(), self._given[0])
        return verdict.with_findings([*company, *check_exceptions(verdict)])
