"""One draft by the answer model, checked as it arrives, and one round to repair what failed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from dossier.answerer import metrics, prompts
from dossier.answerer.answers.assignment import Assignment
from dossier.answerer.answers.outdated import TermsInForce
from dossier.answerer.answers.parsing import AnswerParser, parse
from dossier.answerer.changes import with_changes
from dossier.answerer.checks.statements import Statement
from dossier.answerer.checks.verdict import Verdict
from dossier.answerer.evidence.sources import prompt_size
from dossier.api.errors import DependencyError
from dossier.api.events import ProgressEvent
from dossier.api.retrieve import Result
from dossier.messages.metered import CeilingError
from dossier.messages.model import Message, prompt_tokens


@dataclass(frozen=True)
class Draft:
    read: tuple[Result, ...]
    missing: str | None
    finished: bool = True
    dropped_a_quote: bool = False
    """The model found words on the question, and then withdrew its claim about them."""
    survey: bool = False
    """The model says that the question is about every document."""
    unsent: tuple[Verdict, ...] = ()
    """Its claims that are not in the composition yet."""


class Drafter:
    """Used for one draft. Claims go out in order, so those after one that has failed, or may yet, wait for it."""

    def __init__(self, assignment: Assignment) -> None:
        self._request = assignment.request
        self._scope = assignment.retrieval.scope
        self._can_read_beyond = assignment.can_read_beyond
        self._checker = assignment.checker
        self._metered = assignment.metered
        self._composition = assignment.composition
        self._terms = TermsInForce(assignment.request.query, assignment.today, ())
        self._sources: Mapping[int, Result] = {}
        self._verdicts: list[Verdict] = []
        self._sent = 0
        self._sending = True
        self._missing: list[str] = []
        self._dropped_a_quote = False

    async def write(self, passages: Sequence[Result], task: str = "", *, revisable: bool = False) -> Draft:
        """A `revisable` draft sends nothing where a full read may follow, since a stream can't take a claim back."""
        self._sources = self._affordable(with_changes(passages), task or prompts.share_seen(passages, self._scope))
        self._terms = replace(self._terms, sources=tuple(self._sources.values()))
        read = tuple(source for source in self._sources.values() if source in passages)
        self._sending = not (revisable and self._can_read_beyond(read))
        task = task or prompts.share_seen(read, self._scope)
        asked = Message("user", prompts.question_prompt(self._request, self._terms.today, self._sources, task))
        self._composition.emit(ProgressEvent(stage="writing"))
        parser = AnswerParser()
        async with self._checker.in_order(self._sources, self._take) as submit:
            reply = await self._metered.ask(prompts.SYSTEM, [asked], lambda text: submit(parser.feed(text)))
            submit(parser.close())
        self._missing = parser.missing

        finished = reply.finished and bool(self._verdicts or parser.reported_missing)
        self._verdicts = await self._terms.check_all(self._verdicts)
        held = self._verdicts[self._sent :]
        if not finished:
            ending = "was empty" if reply.finished else f"ended early ({reply.stop_reason or 'the stream stopped'})"
            self._composition.warn("answer_incomplete", f"The answer model's reply {ending}.")
        elif not all(verdict.passed for verdict in held):
            held = await self._repair([asked, Message("assistant", reply.text.strip())], held)
        for reason in self._terms.untold([*self._verdicts[: self._sent], *held]):
            self._composition.warn("terms_changed", reason)

        said_nothing = finished and not (self._sent or held)
        missing = "; ".join(dict.fromkeys(self._missing)) or (self._request.query if said_nothing else None)
        return Draft(read, missing, finished, self._dropped_a_quote, parser.survey, tuple(held))

    def _affordable(self, passages: Sequence[Result], task: str) -> dict[int, Result]:
        """The best sources that fit under the ceiling. With too little room even for one, asking will say so."""
        bare = Message("user", prompts.question_prompt(self._request, self._terms.today, {}, task))
        room = self._metered.room - prompt_tokens(prompts.SYSTEM + prompts.on_changes(passages), [bare])
        sources: dict[int, Result] = {}
        for number, passage in enumerate(passages, 1):
            if (room := room - prompt_size(passage)) < 0:
                if not sources:
                    return {number: passage}
                message = f"The token ceiling left room for only {len(sources)} of {len(passages)} passages."
                self._composition.warn(CeilingError.code, message)
                break
            sources[number] = passage
        return sources

    def _take(self, verdict: Verdict) -> None:
        self._verdicts.append(verdict)
        self._sending &= verdict.passed and not self._terms.concerns(verdict)
        if self._sending:
            self._composition.add(verdict)
            self._sent += 1

    async def _repair(self, conversation: list[Message], held: list[Verdict]) -> list[Verdict]:
        """`held` with its failed claims mended. One that the model neither mends nor gives up stays as it was."""
        held = list({verdict.statement: verdict for verdict in held}.values())
        failed = [verdict for verdict in held if not verdict.passed]
        self._composition.emit(ProgressEvent(stage="repairing", total=len(failed)))
        statements, parser = parse(await self._ask_again(conversation, failed))
        rewritten = list(filter(self._is_repair, await self._checker.check_all(statements, self._sources)))
        rewritten = await self._terms.check_all(rewritten, self._verdicts)
        replacements = _pair(failed, rewritten)
        mended = []
        for verdict in held:
            if verdict.passed or not (replacements[verdict.statement] or parser.reported_missing):
                mended.append(verdict)
            else:
                mended += _in_place_of(verdict.statement, replacements[verdict.statement])
        given_up = [verdict for verdict in failed if parser.reported_missing and not replacements[verdict.statement]]
        if given_up:
            self._composition.warn("claim_withdrawn", f"The model withdrew {len(given_up)} claim(s) that had failed.")
            self._dropped_a_quote = any(each.quotes and "unsupported_absence" not in each.problems for each in given_up)
            self._missing += parser.missing or self._missing or [self._request.query]
        metrics.REPAIRS.labels("repaired" if all(verdict.passed for verdict in mended) else "failed").inc()
        return mended

    async def _ask_again(self, conversation: list[Message], failed: Sequence[Verdict]) -> str:
        """A repair that can't be had costs only itself: the draft is still returned, marked."""
        try:
            asked = Message("user", prompts.repair_prompt(failed))
            reply = await self._metered.ask(prompts.SYSTEM, [*conversation, asked])
        except (CeilingError, DependencyError) as error:
            code = CeilingError.code if isinstance(error, CeilingError) else "repair_failed"
            self._composition.warn(code, f"Failed claims were not repaired. {error.detail}")
            return ""
        if not reply.finished:
            self._composition.warn("repair_failed", "Failed claims were not repaired: the reply was cut off.")
            return ""
        return reply.text

    def _is_repair(self, rewritten: Verdict) -> bool:
        """Models apologise, and repeat what had passed. To repeat what had failed is to stand by it."""
        earlier = [verdict for verdict in self._verdicts if verdict.statement.text == rewritten.statement.text]
        return not all(verdict.passed for verdict in earlier) if earlier else bool(rewritten.statement.cites)


def _pair(failed: Sequence[Verdict], rewritten: Sequence[Verdict]) -> dict[Statement, list[Verdict]]:
    """By order where the model kept count, and else by likeness."""
    originals = [verdict.statement for verdict in failed]
    if len(rewritten) == len(originals):
        return {original: [verdict] for original, verdict in zip(originals, rewritten, strict=True)}
    paired: dict[Statement, list[Verdict]] = {original: [] for original in originals}
    for verdict in rewritten:
        likeness = [_likeness(original, verdict.statement) for original in originals]
        paired[originals[likeness.index(max(likeness))]].append(verdict)
    return paired


def _likeness(first: Statement, second: Statement) -> float:
    return SequenceMatcher(None, first.text.split(), second.text.split()).quick_ratio()


def _in_place_of(original: Statement, replacements: Sequence[Verdict]) -> list[Verdict]:
    """The replacements in the original's layout. A conflict stays one, if it has both its sides."""
    return [
        replace(
            verdict,
            statement=replace(
                verdict.statement,
                lead=" " if index else original.lead,
                conflict=verdict.statement.conflict or (original.conflict and len(verdict.quotes) > 1),
            ),
        )
        for index, verdict in enumerate(replacements)
    ]
