"""Keeps one collection's links right as its documents come and go, in any order."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping

from dossier.retriever.amendments.facts import Mention
from dossier.retriever.amendments.family import Bond, Family
from dossier.retriever.amendments.matching import Profile
from dossier.retriever.amendments.member import Member


class _Postings:
    """The documents that have each key."""

    def __init__(self) -> None:
        # The garbage collector passes over a dict of strings, and would walk every set.
        self._ids: dict[Hashable, dict[str, None]] = defaultdict(dict)

    def add(self, document_id: str, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._ids[key][document_id] = None

    def remove(self, document_id: str, keys: Iterable[Hashable]) -> None:
        for key in keys:
            del self._ids[key][document_id]
            if not self._ids[key]:
                del self._ids[key]

    def find(self, keys: Iterable[Hashable]) -> set[str]:
        return set().union(*(self._ids.get(key, ()) for key in keys))


class Linker:
    """For one thread at a time. A write costs only as much as the documents that it could concern."""

    def __init__(self) -> None:
        self._profiles: dict[str, Profile] = {}
        self._offered = _Postings()
        self._wanted = _Postings()
        self._bonds: dict[str, tuple[Bond, ...]] = {}
        self._named_by = _Postings()
        self._changed: set[str] = set()
        self._families: dict[str, Family] = {}

    def add(self, member: Member) -> None:
        profile = self._profiles[member.id] = Profile(member)
        offers = {member.id, *profile.offers()}
        self._offered.add(member.id, offers)
        self._wanted.add(member.id, _wants(profile))
        self._changed |= {member.id, *self._wanted.find(offers)}

    def remove(self, document_id: str) -> None:
        profile = self._profiles.pop(document_id)
        offers = {document_id, *profile.offers()}
        self._offered.remove(document_id, offers)
        self._wanted.remove(document_id, _wants(profile))
        self._changed |= {document_id, *self._wanted.find(offers)}

    def commit(self) -> Mapping[str, Family]:
        """The family of each document that has a link or is named by one. It is never changed afterwards."""
        stale = set(self._changed)
        for document_id in self._changed:
            stale |= self._rebind(document_id)
        self._changed = set()
        stale = {
            each for each in stale if each in self._families or self._bonds.get(each) or self._named_by.find([each])
        }
        if stale:
            families = self._families = dict(self._families)
            for family in {families[each] for each in stale if each in families}:
                stale |= family.members.keys()
            for document_id in stale:
                families.pop(document_id, None)
            for document_id in stale & self._profiles.keys():
                if document_id not in families and (found := self._family(document_id)):
                    families |= dict.fromkeys(found.members, found)
        return self._families

    def _rebind(self, document_id: str) -> set[str]:
        """Returns the documents that its links named before, or name now."""
        before = _named(self._bonds.pop(document_id, ()))
        self._named_by.remove(document_id, before)
        if (profile := self._profiles.get(document_id)) and (bonds := tuple(self._resolve(profile))):
            self._bonds[document_id] = bonds
        after = _named(self._bonds.get(document_id, ()))
        self._named_by.add(document_id, after)
        return before | after

    def _resolve(self, profile: Profile) -> Iterator[Bond]:
        member = profile.member
        if member.label.overrides.links is None:
            for mention in member.facts.mentions:
                yield from self._match(profile, mention)
            return
        for link in member.label.overrides.links:
            found = link.document_id if link.document_id in self._profiles else None
            yield Bond(link.kind, found, clauses=tuple(link.clauses))

    def _match(self, profile: Profile, mention: Mention) -> list[Bond]:
        candidates = sorted(self._offered.find(profile.wants(mention)))
        fits = {each: fit for each in candidates if (fit := profile.fit(mention, self._profiles[each]))}
        top = max(fits.values(), default=None)
        best = [each for each, fit in fits.items() if fit == top]
        # Copies of one text are all changed. "All earlier versions" may be several, or none.
        if mention.edition == "" or len({self._profiles[each].member.facts.fingerprint for each in best}) == 1:
            return [Bond(mention.kind, each, mention) for each in best]
        return [Bond(mention.kind, None, mention, rivals=tuple(best))]

    def _family(self, first: str) -> Family | None:
        ids, waiting = {first}, [first]
        suspects: dict[str, list[Member]] = defaultdict(list)
        while waiting:
            own = waiting.pop()
            near = {bond.target for bond in self._bonds.get(own, ()) if bond.target}
            for other in self._named_by.find([own]):
                if any(bond.target == own for bond in self._bonds[other]):
                    near.add(other)
                elif any(own in bond.rivals and bond.kind != "belongs_to" for bond in self._bonds[other]):
                    suspects[own].append(self._profiles[other].member)
            waiting += near - ids
            ids |= near
        bonds = {each: self._bonds[each] for each in ids if each in self._bonds}
        return Family([self._profiles[each].member for each in ids], bonds, suspects) if bonds or suspects else None


def _wants(profile: Profile) -> set[Hashable]:
    if (links := profile.member.label.overrides.links) is not None:
        return {link.document_id for link in links}
    return set().union(*map(profile.wants, profile.member.facts.mentions))


def _named(bonds: Iterable[Bond]) -> set[str]:
    return {each for bond in bonds for each in (bond.target, *bond.rivals) if each}
