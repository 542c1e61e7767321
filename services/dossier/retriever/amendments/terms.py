"""A family on one day, as one Scope may see it. Nothing here names a document outside that Scope."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from dossier.api.base import Notice
from dossier.api.facts import AMENDMENT_HIDDEN, AMENDMENT_UNPLACED, LINK_UNRESOLVED, Change, Edit, Link, Relative
from dossier.retriever.amendments.facts import Instruction
from dossier.retriever.amendments.family import Bond, Family, Mark
from dossier.retriever.amendments.member import Member

MOST_RELATIVES = 200
_VERBS = {"amends": "amends", "supersedes": "supersedes", "belongs_to": "belongs to"}
_VERBS |= {"terminates": "terminates", "novates": "novates"}


@dataclass(frozen=True)
class Terms:
    family: Family
    day: date
    admits: Callable[[Member], bool]
    """By the Scope's ids and filter."""
    looks_ahead: bool
    """Whether later changes are told of, as they are unless the request named the day."""

    @cached_property
    def shown(self) -> dict[str, Member]:
        return {each.id: each for each in self.family.members.values() if self._shows(each)}

    @cached_property
    def family_id(self) -> str | None:
        if len(self.shown) < 2:
            return None
        return next((each.id for each in self.shown.values() if not self._relative(each).linked_to), min(self.shown))

    def changes(self, member: Member, start: int, end: int) -> tuple[list[Change], list[Change]]:
        """To that span: those that have been made, and those to come."""
        marks = self.family.placement.marks_on.get(member.id, ())
        marks = [mark for mark in marks if _overlap(mark.place, start, end) and mark.author.id in self.shown]
        made = [_change(mark) for mark in marks if self._has_come(mark.day)]
        return made, [_change(mark) for mark in marks if self.looks_ahead and not self._has_come(mark.day)]

    def changed(self, author: Member, start: int, end: int) -> list[Mark]:
        """What that span of an amendment changes in its contract."""
        return [
            mark
            for mark in self.family.placement.marks_by.get(author.id, ())
            if _overlap((mark.instruction.start, mark.instruction.end), start, end)
            and mark.target.id in self.shown
            and any(bond.target == mark.target.id for bond in self.family.bonds[author.id])
        ]

    def successor(self, member: Member) -> Relative | None:
        shown = [each for each in self._successors(member) if each.id in self.shown]
        return self._relative(shown[-1]) if shown else None

    def relatives(self, member: Member) -> list[Relative]:
        """Of a great many, order forms are the first to be left out."""
        kept = sorted(self.shown.values(), key=lambda each: each is not member and "belongs_to" in each.kinds)
        ids = {each.id for each in kept[:MOST_RELATIVES]}
        return [self._relative(each) for each in self.shown.values() if each.id in ids] if self.family_id else []

    def links(self, member: Member) -> list[Link]:
        text = member.text() if member.id in self.family.bonds else ""
        return [self._link(member, bond, text) for bond in self.family.bonds.get(member.id, ())]

    def unresolved(self, member: Member) -> Iterator[Notice]:
        for bond in self.family.bonds.get(member.id, ()):
            if bond.target is None:
                cause = "could be any of several" if bond.rivals else "is not in its collection"
                cure = "Set the link" if bond.rivals else "Upload that one, or set the link"
                message = (
                    f"{member.id!r} {_VERBS[bond.kind]} a document that {cause}. {cure} with `dossier documents set`."
                )
                yield Notice(code=LINK_UNRESOLVED, message=message)

    def doubts(self, member: Member) -> Iterator[Notice]:
        """Why its passages may be out of date, though nothing marks them."""
        amended = [member.id, *(bond.target for bond in self.family.bonds.get(member.id, ()) if bond.kind == "amends")]
        rank = list(self.family.members).index(member.id) if amended[1:] else -1
        later = set(list(self.family.members)[rank + 1 :])
        authors = [each for base in filter(None, amended) for each in self.family.dependants.get(("amends", base), ())]
        authors = [each for each in authors if each.id in later and not each.is_later_change(self.day)]
        suspects = [each for each in self.family.suspects.get(member.id, ()) if not each.is_later_change(self.day)]
        if not all(map(self.admits, [*authors, *suspects, *self._successors(member)])):
            message = (
                f"A document that may change {member.id!r} is outside this Scope, so its terms may be out of date."
            )
            yield Notice(code=AMENDMENT_HIDDEN, message=f"{message} Widen `document_ids` or `where`.")
        for author in self.family.placement.unplaced.get(member.id, ()):
            if author in authors and self.admits(author):
                message = f"{author.id!r} amends {member.id!r}, and not all that it changes could be tied to a clause."
                yield Notice(code=AMENDMENT_UNPLACED, message=f"{message} Read it too.")
        for suspect in filter(self.admits, suspects):
            message = f"{suspect.id!r} may change {member.id!r}, but fits another document as well."
            yield Notice(code=LINK_UNRESOLVED, message=f"{message} Set its link with `dossier documents set`.")

    def _shows(self, member: Member) -> bool:
        return self.admits(member) and (self.looks_ahead or not member.is_later_change(self.day))

    def _has_come(self, day: date | None) -> bool:
        return day is None or day <= self.day

    def _successors(self, member: Member) -> list[Member]:
        """The versions that have taken its place, the latest last. An amendment goes with its contract."""
        bonds = self.family.bonds.get(member.id, ())
        waiting = [member.id, *(bond.target for bond in bonds if bond.kind == "amends" and bond.target)]
        found: set[str] = set()
        while waiting:
            for each in self.family.dependants.get(("supersedes", waiting.pop()), ()):
                if each.id not in found and each is not member and self._has_come(each.facts.effective_date):
                    found.add(each.id)
                    waiting.append(each.id)
        return [each for each in self.family.members.values() if each.id in found] if found else []

    def _relative(self, member: Member) -> Relative:
        bond = next((each for each in self.family.bonds.get(member.id, ()) if each.target in self.shown), None)
        return Relative(
            document_id=member.id,
            title=member.label.title or next(iter(member.facts.titles), None),
            effective_date=member.facts.effective_date,
            kind=bond.kind if bond else None,
            linked_to=bond.target if bond else None,
        )

    def _link(self, member: Member, bond: Bond, text: str) -> Link:
        placed = {mark.instruction for mark in self.family.placement.marks_by.get(member.id, ())}
        instructions = [each for each in self.family.instructions(member, bond) if each in placed or not each.presumed]
        link = Link(
            kind=bond.kind,
            document_id=bond.target if bond.target in self.shown else None,
            changes=[_edit(each) for each in instructions],
        )
        if mention := bond.mention:
            link.quote, link.start, link.end = text[mention.start : mention.end], mention.start, mention.end
        return link


def _overlap(place: tuple[int, int], start: int, end: int) -> bool:
    return place[0] < end and start < place[1]


def _edit(each: Instruction) -> Edit:
    return Edit(clause=each.clause, action=each.action, old=each.old, new=each.new, start=each.start, end=each.end)


def _change(mark: Mark) -> Change:
    instruction = mark.instruction
    return Change(
        **dict(mark.author.place(instruction.start, instruction.start + len(mark.text))),
        text=mark.text,
        effective_date=mark.day,
        until=mark.author.facts.until,
        clause=instruction.clause,
        action=mark.action,
        old=instruction.old,
        new=instruction.new,
        target_start=mark.place[0],
        target_end=mark.place[1],
    )
