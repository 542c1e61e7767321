"""Keeps one collection's links right as its documents come and go, in any order."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from dossier.api.facts import RelatedReason
from dossier.retriever.amendments.facts import Mention
from dossier.retriever.amendments.family import Family, Link
from dossier.retriever.amendments.matching import Profile, are_copies
from dossier.retriever.amendments.member import Member
from dossier.retriever.amendments.related import Signals, Signature, find_related

CROWD = 32
"""A key that more documents than this have tells none of them apart, and is ignored. That bounds a write's work."""


@dataclass(frozen=True, slots=True)
class _Resolved:
    member: Member
    links: tuple[Link, ...] = ()
    related: Mapping[str, RelatedReason] = field(default_factory=dict)

    @property
    def named(self) -> set[str]:
        return {each for link in self.links for each in (link.target, *link.candidates) if each} | self.related.keys()


@dataclass(frozen=True, eq=False)
class Graph:
    """A collection's links at one moment. A family is put together when it is first asked for."""

    _resolved: Mapping[str, _Resolved] = field(default_factory=dict)
    _named_by: Mapping[str, Collection[str]] = field(default_factory=dict)
    _families: dict[str, Family | None] = field(default_factory=dict)

    def __contains__(self, document_id: str) -> bool:
        return document_id in self._resolved

    def member(self, document_id: str) -> Member:
        return self._resolved[document_id].member

    def links(self, document_id: str) -> tuple[Link, ...]:
        return self._resolved[document_id].links

    def earlier(self, document_id: str) -> Mapping[str, RelatedReason]:
        """The documents that it may bear on, and has no link to."""
        return self._resolved[document_id].related

    def later(self, document_id: str) -> Iterator[tuple[Member, RelatedReason]]:
        """The documents that may bear on it, and have no link to it."""
        for name in self._named_by.get(document_id, ()):
            if reason := self._resolved[name].related.get(document_id):
                yield self.member(name), reason

    def family(self, document_id: str) -> Family | None:
        """None for a document that has no link, and is named by none."""
        if document_id not in self._families:
            family = self._gather(document_id)
            self._families.update(dict.fromkeys(family.members if family else [document_id], family))
        return self._families[document_id]

    def leads_to(self, start: str, end: str) -> bool:
        """Whether links lead from one document to the other."""
        reached = [start] if start in self._resolved else []
        for name in reached:
            reached += [link.target for link in self.links(name) if link.target and link.target not in reached]
        return end in reached[1:]

    def _gather(self, first: str) -> Family | None:
        ids, waiting = {first}, [first] if first in self._resolved else []
        candidates: dict[str, list[tuple[Member, Link]]] = defaultdict(list)
        links = {}
        while waiting:
            own = waiting.pop()
            near = {link.target for link in self.links(own) if link.target}
            for other in self._named_by.get(own, ()):
                for link in self.links(other):
                    if link.target == own:
                        near.add(other)
                    elif own in link.candidates and link.kind != "belongs_to":
                        candidates[own].append((self.member(other), link))
            if self.links(own):
                links[own] = self.links(own)
            waiting += near - ids
            ids |= near
        return Family(map(self.member, ids), links, candidates) if links or candidates else None


class _Keys(NamedTuple):
    offers: list[Hashable]
    signatures: list[Signature]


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

    def get(self, key: Hashable) -> Collection[str]:
        return self._ids.get(key, ())

    def find(self, keys: Iterable[Hashable]) -> set[str]:
        """Without those that only a crowded key would give."""
        return set().union(*(ids for ids in map(self.get, keys) if len(ids) <= CROWD))


class Linker:
    """For one thread at a time. A write costs only as much as the documents that it could concern."""

    def __init__(self) -> None:
        self._documents: dict[str, Signals] = {}
        self._offered = _Postings()
        self._wanted = _Postings()
        self._wants: dict[str, Collection[Hashable]] = {}
        """The keys that each document's links were looked up by."""
        self._signed = _Postings()
        self._seconds: dict[Hashable, set[Hashable]] = defaultdict(set)
        """For each anchor, the words that make a signature with it."""
        self._anchored = _Postings()
        self._changed: set[str] = set()
        self._touched: list[_Keys] = []
        self._removed: dict[str, tuple[Member, _Keys]] = {}
        """Those three are since the last commit."""
        self._graph = Graph()

    def add(self, member: Member) -> None:
        signals = self._documents[member.id] = Signals(Profile(member))
        offers = _offers(signals)
        self._offered.add(member.id, offers)
        self._signed.add(member.id, signals.signatures)
        self._anchored.add(member.id, signals.anchors)
        for anchor, second in signals.signatures:
            self._seconds[anchor].add(second)
        self._changed.add(member.id)
        if member.id in self._removed and _is_alike(self._removed[member.id][0], member):
            del self._removed[member.id]  # Only its metadata is new, which is nothing to its 2,000 order forms.
        else:
            self._touched.append(self._telling(signals, offers))

    def remove(self, document_id: str) -> None:
        signals = self._documents.pop(document_id)
        offers = _offers(signals)
        self._changed.add(document_id)
        if document_id in self._removed:
            self._touched.append(self._removed[document_id][1])
        self._removed[document_id] = signals.member, self._telling(signals, offers)
        self._offered.remove(document_id, offers)
        self._signed.remove(document_id, signals.signatures)
        self._anchored.remove(document_id, signals.anchors)
        for anchor, second in signals.signatures:
            if not self._signed.get((anchor, second)):
                self._seconds[anchor].remove(second)
                if not self._seconds[anchor]:
                    del self._seconds[anchor]

    def commit(self) -> Graph:
        """It is never changed afterwards."""
        self._wake([*self._touched, *(keys for _, keys in self._removed.values())])
        self._touched, self._removed = [], {}
        if self._changed:
            self._graph = self._next_graph({each: self._resolve(each) for each in self._changed})
            self._changed = set()
        return self._graph

    def _telling(self, signals: Signals, offers: Iterable[Hashable]) -> _Keys:
        """Those of its keys by which its coming or going may change a link. Call it while it is in the postings."""
        return _Keys(
            [key for key in offers if len(self._offered.get(key)) <= CROWD + 1],
            [each for each in signals.signatures if len(self._signed.get(each)) <= CROWD + 1],
        )

    def _wake(self, touched: Iterable[_Keys]) -> None:
        """Marks the documents that have looked for those keys, or that have those signatures."""
        seconds: dict[Hashable, set[Hashable]] = defaultdict(set)
        for keys in touched:
            self._changed.update(*map(self._wanted.get, keys.offers))
            for anchor, second in keys.signatures:
                if isinstance(second, tuple):
                    few, many = sorted(map(self._anchored.get, (anchor, *second)), key=len)
                    self._changed.update(each for each in few if each in many)
                else:
                    seconds[anchor].add(second)
        for anchor, own in seconds.items():
            unchanged = (self._documents[each] for each in self._anchored.get(anchor) if each not in self._changed)
            self._changed.update(
                [each.member.id for each in unchanged if None in own or not own.isdisjoint(each.seconds())]
            )

    def _next_graph(self, changes: Mapping[str, _Resolved | None]) -> Graph:
        graph = self._graph
        resolved, families = dict(graph._resolved), dict(graph._families)
        named_by: dict[str, dict[str, None]] = {}
        for name, now in changes.items():
            before = resolved.pop(name, None)
            if now:
                resolved[name] = now
            if before == now:
                continue
            was, wanted = before.named if before else set(), now.named if now else set()
            for target in was ^ wanted:
                if target not in named_by:
                    named_by[target] = dict.fromkeys(graph._named_by.get(target, ()))
                if target in was:
                    del named_by[target][name]
                else:
                    named_by[target][name] = None
            for stale in filter(None, [families.pop(each, None) for each in (name, *was, *wanted)]):
                for member in stale.members:
                    families.pop(member, None)
        naming = {**graph._named_by, **named_by}
        for target in (each for each, names in named_by.items() if not names):
            del naming[target]
        return Graph(resolved, naming, families)

    def _resolve(self, document_id: str) -> _Resolved | None:
        self._wanted.remove(document_id, self._wants.pop(document_id, ()))
        if (signals := self._documents.get(document_id)) is None:
            return None
        member, wants = signals.member, set[Hashable]()
        links, disputed = self._links(signals.profile, wants)
        related = self._related(signals, links, wants)
        related.update(dict.fromkeys(disputed, "names_it"))
        wants |= related.keys() | {each for link in links for each in (link.target, *link.candidates) if each}
        if wants:
            self._wants[document_id] = tuple(wants)
            self._wanted.add(document_id, wants)
        return _Resolved(member, links, related)

    def _links(self, profile: Profile, wants: set[Hashable]) -> tuple[tuple[Link, ...], list[str]]:
        """Also the documents that the patterns would link it to, and the model says that it does not change."""
        member, decisions = profile.member, profile.member.decisions
        wants |= {each.document_id for each in decisions.set_links} | {each.document_id for each in member.readings}
        links = []
        for own in decisions.set_links:
            found = self._documents.get(own.document_id)
            target = found.member if found and own.deleted in (None, found.member.version) else None
            reading = member.reading_of(target) if target else None
            pointed = reading if reading and reading.links else None
            links.append(Link(own.kind, target.id if target else None, "person", None, pointed, own.clauses, own.day))
        if decisions.links is not None:
            return tuple(links), []
        settled = {*decisions.dismissed_ids, *(each.document_id for each in decisions.accepted)}
        readings = [each for each in member.readings if self._is_there(each.document_id, each.target_version)]
        readings = [each for each in readings if each.document_id not in settled and not each.unsure]
        links += [Link(each.kind, each.document_id, "model", reading=each) for each in readings if each.kind]
        settled |= {each.document_id for each in readings}
        read = [link for mention in member.facts.mentions for link in self._match(profile, mention, wants)]
        denied = {each.document_id for each in readings if not each.kind}
        # Once the right one has been chosen, the patterns' doubt between several is over.
        chosen = {link.kind for link in links if link.target}
        kept = [link for link in read if link.target not in settled and (link.target or link.kind not in chosen)]
        links += [link.without(settled) for link in kept]
        return tuple(links), [link.target for link in read if link.target and link.target in denied]

    def _is_there(self, document_id: str, version: str) -> bool:
        return document_id in self._documents and self._documents[document_id].member.version == version

    def _match(self, profile: Profile, mention: Mention, wants: set[Hashable]) -> list[Link]:
        others: list[Profile] = []
        for keys in profile.wants(mention):
            wants |= keys
            others = [self._documents[each].profile for each in sorted(self._offered.find(keys))]
            if fits := {each: fit for each in others if (fit := profile.fit(mention, each))}:
                break
        if mention.edition == "":
            # "All earlier versions" may be several, or none.
            return [Link(mention.kind, each.member.id, mention=mention) for each in fits]
        top = max(fits.values(), default=None)
        best = [each.member for each, fit in fits.items() if fit == top]
        if best and all(are_copies(best[0], each) for each in best[1:]):
            copies = (each.member for each in fits if each.member in best or are_copies(best[0], each.member))
            return [Link(mention.kind, each.id, mention=mention) for each in copies]
        near = best or [each.member for each in others if profile.nearly_fits(mention, each)]
        return [Link(mention.kind, None, mention=mention, candidates=tuple(each.id for each in near))]

    def _related(self, signals: Signals, links: Iterable[Link], wants: set[Hashable]) -> dict[str, RelatedReason]:
        member = signals.member
        if member.decisions.links == []:
            return {}
        seconds = signals.seconds() if not self._seconds.keys().isdisjoint(signals.anchors) else set()
        found = self._signed.find(
            (anchor, second) for anchor in signals.anchors for second in seconds & self._seconds.get(anchor, set())
        )
        linked = {link.target for link in links if link.target}
        candidates = [self._documents[each] for each in sorted(found - linked - {member.id})]
        related = {}
        if candidates:
            targets = [self._documents[each] for each in linked - {member.id}]
            related = find_related(signals, candidates, targets, partial(self._is_ours, wants))
        related |= {each: "names_it" for link in links for each in link.candidates}
        if member.facts.parts and member.id not in linked:
            related[member.id] = "same_file"
        read = (each for each in member.readings if not (each.kind or each.unsure))
        unrelated = {each.document_id for each in read if self._is_there(each.document_id, each.target_version)}
        return {each: why for each, why in related.items() if each not in {*unrelated, *member.decisions.dismissed_ids}}

    def _is_ours(self, wants: set[Hashable], party: str) -> bool:
        wants.add(key := ("party", party))
        ids = self._offered.get(key)
        return len(ids) > CROWD or len({frozenset(self._documents[each].party_keys) for each in ids}) > 1


def _offers(signals: Signals) -> set[Hashable]:
    parties = signals.party_keys if signals.is_contract else ()
    return {signals.member.id, *signals.profile.offers(), *(("party", each) for each in parties)}


def _is_alike(one: Member, other: Member) -> bool:
    return (one.version, one.title, one.facts, one.kinds) == (other.version, other.title, other.facts, other.kinds)
