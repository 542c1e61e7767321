"""A contract with its amendments, versions and order forms, and which passages each amendment changes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from dossier.api.facts import ChangeAction, LinkKind
from dossier.retriever.amendments.facts import Instruction, Mention
from dossier.retriever.amendments.locating import Locator, Place
from dossier.retriever.amendments.member import Member
from dossier.retriever.amendments.reading.mentions import names_document
from dossier.text.clauses import lies_in

LONGEST_CHANGE = 6_000
"""Of the text that is repeated with each passage that it changes."""


@dataclass(frozen=True, slots=True)
class Bond:
    """A link, seen from the document that has it. One that a person set has no mention."""

    kind: LinkKind
    target: str | None
    mention: Mention | None = None
    rivals: tuple[str, ...] = ()
    """The documents that fit equally well, where that is why there is no target."""
    clauses: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Mark:
    """One instruction, as it bears on one span of one document."""

    author: Member
    instruction: Instruction
    text: str
    target: Member
    place: Place
    action: ChangeAction

    @property
    def day(self) -> date | None:
        return self.instruction.effective_date or self.author.facts.effective_date


@dataclass
class Placement:
    """Each is by a document's id."""

    marks_on: dict[str, list[Mark]] = field(default_factory=lambda: defaultdict(list))
    marks_by: dict[str, list[Mark]] = field(default_factory=lambda: defaultdict(list))
    unplaced: dict[str, list[Member]] = field(default_factory=lambda: defaultdict(list))
    """The amendments to it that change something, and it is not known what."""


class Family:
    """Immutable. Changes are placed when they are first asked for, and stay so until a member changes."""

    def __init__(
        self, members: Iterable[Member], bonds: Mapping[str, Sequence[Bond]], suspects: Mapping[str, Sequence[Member]]
    ) -> None:
        self.members = {member.id: member for member in _in_date_order(list(members))}
        self.bonds = bonds
        self.suspects = suspects
        """For a member, the documents whose link is in doubt between it and others."""

    @cached_property
    def dependants(self) -> Mapping[tuple[LinkKind, str], Sequence[Member]]:
        """By the kind and the target of their links, in date order."""
        found: dict[tuple[LinkKind, str], list[Member]] = {}
        for member in self.members.values():
            for kind, target in dict.fromkeys((bond.kind, bond.target) for bond in self.bonds.get(member.id, ())):
                if target:
                    found.setdefault((kind, target), []).append(member)
        return found

    @cached_property
    def placement(self) -> Placement:
        placement = Placement()
        for (kind, target), authors in self.dependants.items():
            if kind == "amends":
                self._place(self.members[target], authors, placement)
        for marks in placement.marks_on.values():
            marks.sort(key=lambda mark: mark.instruction.effective_date or self._rank(mark.author))
        return placement

    def instructions(self, author: Member, bond: Bond) -> list[Instruction]:
        """Those of `author` that are meant for the bond's document."""
        if bond.kind != "amends":
            return []
        mentions = [each for each in author.facts.mentions if each.kind == "amends"]

        def addressee(name: str | None) -> Mention | None:
            return next((each for each in mentions if name and names_document(name, each)), next(iter(mentions), None))

        read = [
            each for each in author.facts.instructions if not bond.mention or addressee(each.document) == bond.mention
        ]
        given = [each for each in bond.clauses if not any(own.clause and lies_in(each, own.clause) for own in read)]
        # A person's clauses say where the instructions that name none belong.
        loose = [each for each in read if not each.clause] or [Instruction(None, "change", 0, author.spans[-1].end)]
        placed = [replace(each, clause=clause) for clause in given for each in loose]
        return [each for each in read if each.clause or not given] + placed

    def _rank(self, member: Member) -> date:
        return member.facts.effective_date or _assumed_date(member, list(self.members.values()))

    def _place(self, base: Member, authors: Sequence[Member], placement: Placement) -> None:
        locator = Locator(base.text(), base.facts.clauses)
        earlier: list[tuple[Member, Instruction]] = []
        for author in authors:
            bond = next(each for each in self.bonds[author.id] if (each.kind, each.target) == ("amends", base.id))
            text, own = author.text(), []
            instructions = self.instructions(author, bond)
            unplaced = all(each.presumed for each in instructions)
            for each in instructions:
                targets = [] if each.amendment else [(base, *found) for found in _in_base(each, locator)]
                if each.amendment:
                    targets = list(_in_named_amendment(each, authors, base, placement))
                elif targets or not each.presumed:
                    targets += _in_amendments(each, earlier)
                    own.append((author, each))
                unplaced |= not _is_placed(each, [target for target, _, _ in targets], base)
                words = text[each.start : min(each.end, each.start + LONGEST_CHANGE)]
                for target, place, whole in targets:
                    mark = Mark(
                        author, each, words, target, place, each.action if whole or each.action == "add" else "change"
                    )
                    if target is base or mark not in placement.marks_on[target.id]:
                        placement.marks_on[target.id].append(mark)
                        placement.marks_by[author.id].append(mark)
            earlier += own
            if unplaced:
                placement.unplaced[base.id].append(author)


def _is_placed(instruction: Instruction, targets: list[Member], base: Member) -> bool:
    """Whether all that it changes is known. A caption alone only suggests it."""
    if instruction.amendment:
        return base in targets
    named = instruction.clause or instruction.term or instruction.old
    return bool(named and (targets or instruction.action == "add" or instruction.presumed))


def _in_base(instruction: Instruction, locator: Locator) -> list[tuple[Place, bool]]:
    found = locator.clause(instruction.clause, instruction.subject) if instruction.clause else None
    if instruction.presumed:
        return [found] if found and locator.is_headed(found[0], instruction.subject or "") else []
    if instruction.term and instruction.action != "add":
        place = locator.definition(instruction.term, found and found[0]) or locator.definition(instruction.term, None)
        if place:
            return [(place, False)]
    if instruction.clause:
        return [found] if found else []
    return [(place, False) for place in locator.unnumbered(instruction)]


def _in_named_amendment(
    instruction: Instruction, authors: Sequence[Member], base: Member, placement: Placement
) -> Iterator[tuple[Member, Place, bool]]:
    """ "Section 1 of Amendment No. 2", and what that changed in the contract."""
    named = [each for each in authors if each.facts.ordinal == instruction.amendment]
    if len(named) == 1 and (found := Locator(named[0].text(), named[0].facts.clauses).clause(instruction.clause or "")):
        yield named[0], *found
        start, end = found[0]
        for mark in placement.marks_by.get(named[0].id, ()):
            if mark.target is base and start <= mark.instruction.start < end:
                yield base, mark.place, False


def _in_amendments(
    instruction: Instruction, earlier: Sequence[tuple[Member, Instruction]]
) -> Iterator[tuple[Member, Place, bool]]:
    """The wording that earlier amendments gave the same clause is out of date too."""
    for author, other in earlier:
        if instruction.term and other.term:
            related, whole = instruction.term.lower() == other.term.lower(), False
        elif instruction.clause and other.clause:
            whole = lies_in(other.clause, instruction.clause)
            related = whole or lies_in(instruction.clause, other.clause)
        else:
            again = not other.clause and instruction.subject and instruction.subject == other.subject
            related, whole = bool(again or (instruction.old and instruction.old in (other.new or ""))), False
        if related and instruction.action != "add":
            yield author, (other.start, other.end), whole


def _in_date_order(members: list[Member]) -> list[Member]:
    def order(member: Member) -> tuple[date, bool, int, str]:
        day = member.facts.effective_date or _assumed_date(member, members)
        return day, bool(member.kinds), member.facts.ordinal or 0, member.id

    return sorted(members, key=order)


def _assumed_date(member: Member, members: list[Member]) -> date:
    """An undated contract comes first. An undated amendment comes last, or before one with a higher number."""
    if "amends" not in member.kinds:
        return date.max if member.kinds else date.min
    own = member.facts.ordinal
    later = (each.facts for each in members if own and "amends" in each.kinds and (each.facts.ordinal or 0) > own)
    return min((facts.effective_date for facts in later if facts.effective_date), default=date.max)
