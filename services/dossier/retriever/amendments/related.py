"""Which earlier documents a later one may bear on, though nothing links them. No signal here needs English.

A letter's evidence for a contract is what it repeats of it: its date, title, reference number and parties. It is
related to the contracts that have enough evidence, but for those whose evidence is only a part of another's. So a
letter that names the supply agreement is not related to the NDA of the same parties.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from dossier.api.facts import RelatedReason
from dossier.retriever.amendments.matching import Profile, likeness, shared_names
from dossier.retriever.amendments.names import Name, phrase, stems, title_phrase

Signature = tuple[Hashable, Hashable]
"""An anchor, which is a date or a capitalised word, and a second word. A document that has both may be related."""

MOST_TARGETS = 20
"""A letter that fits more contracts than this equally well names none of them."""
_MOST_EDITIONS = 12
_MOST_CONTRACT_EDITIONS = 3
"""More contracts than this with one title and the same parties are a form, filled in for different deals."""
_EDITION_LIKENESS, _RETITLED_LIKENESS = 0.3, 0.7
_SKETCH_KEYS = 4
_HEAD, _TAIL, _AROUND_A_DATE = 4_000, 1_000, 200
_FRONT, _BACK = 600, 400
"""Where a document gives its own date and number."""
_MOST_DAYS = 4
_MOST_ANCHORS = 80
_CAPITALISED = re.compile(r"(?<![\w.])[^\W\d_a-z][\w'&-]*|(?<=@)[\w-]+|\b[a-z]{1,3}[A-Z]\w+|\b\d+[A-Z]\w*")
_REFERENCE = re.compile(r"(?<![\w/.-])(?:[A-Z]{1,8}[-/]?\d[\w/-]{3,30}|\d{3,}[-/]\d{3,}[\w/-]{0,20})(?![\w.,]\d)")


class Signals:
    """Both sides of a document: what it is known by, and what it says of others."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.member = member = profile.member
        self.facts = facts = member.facts
        self.title = title_phrase(facts.heading, profile.names)
        self.kinds = member.kinds
        self.is_contract = facts.stands_alone and len(profile.parties) > 1
        text = member.text()
        front = [each.day for each in facts.days if each.start < _FRONT or each.start > len(text) - _BACK]
        self.own_days = (facts.dates or tuple(dict.fromkeys(front)))[:_MOST_DAYS]
        self.days = {each.day for each in facts.days}
        self.numbers = _references(text[:_FRONT]) if facts.stands_alone else set()
        self.words, self.anchors = "", set[Hashable]()
        # A text with no date, company or address is no notice to anyone, and most passages of a wiki are such.
        if facts.days or profile.names or "@" in text[:_HEAD]:
            self._read(text)
        if not self.kinds - {"supersedes"}:
            self.anchors |= self._edition_keys()

    def _read(self, text: str) -> None:
        ends = f"{text[:_HEAD]}\n{text[_HEAD:][-_TAIL:]}"
        dated = dict.fromkeys(each.start for each in self.facts.days if _HEAD < each.start < len(text) - _TAIL)
        around = (text[start - _AROUND_A_DATE : start + _AROUND_A_DATE] for start in dated)
        self.words = phrase(stems("\n".join([ends, *around])))
        names = [name.words[0] for name in self.profile.names if name.words]
        if not self.is_contract:
            names += dict.fromkeys(_CAPITALISED.findall(ends))
        self.anchors = {*self.days, *stems(" ".join(names[:_MOST_ANCHORS])), *_references(ends)}

    @cached_property
    def signatures(self) -> set[Signature]:
        """An amendment has none: what changes it names its contract."""
        if self.kinds - {"belongs_to", "supersedes"}:
            return set()
        names = [words[0] for name in self._names if (words := stems(" ".join(name.words)))]
        title = self.title.split()[:1]
        found: set[Signature] = {(day, word) for day in self.own_days for word in (*names, *title)}
        found |= {(name, word) for name in names for word in title}
        found |= {(number, None) for number in self.numbers}
        if self._is_known_by_title:
            found.add((title[0], self.title.split()[-1]))
        if not self.kinds - {"supersedes"}:
            found |= {(key, None) for key in self._edition_keys()}
            if self.profile.parties[1:]:
                found |= {(one, other) for one in names for other in names if one < other}
        return found

    def seconds(self) -> set[Hashable]:
        """The words that may complete a signature."""
        return {None, *self.words.split()}

    def has_any(self, seconds: set[Hashable]) -> bool:
        return None in seconds or not seconds.isdisjoint(self.words.split())

    @property
    def _names(self) -> Sequence[Name]:
        return self.profile.parties if self.profile.parties[1:] else self.profile.names[:2]

    @property
    def _is_known_by_title(self) -> bool:
        """A title of one short word, or that of an undated article, is too often said of something else."""
        return len(self.title.split()) > 1 and bool(self.own_days or self.is_contract)

    def _edition_keys(self) -> set[Hashable]:
        """The same for all editions of one text. Its parties keep apart what a company signs with different others."""
        parties = " ".join(sorted(name.keys[1] for name in self.profile.parties)) if self.is_contract else ""
        keys: list[Hashable] = [self.title] if self.title.strip() else []
        return {(parties, key) for key in (*keys, *self.facts.sketch[:_SKETCH_KEYS])}

    def evidence_for(self, earlier: "Signals") -> "_Evidence":
        words = self.words
        if self.facts.stands_alone and self.facts.titles:
            words = words.replace(self.title, " ") if self.title.strip() else words
        parties = frozenset(name.keys[1] for name in earlier._names if self._names_party(name))
        titled = bool(earlier.title.strip()) and earlier.title in words and earlier.title != self.title
        return _Evidence(
            days=frozenset(self.days.intersection(earlier.own_days)),
            title=frozenset(earlier.title.split() if titled else ()),
            numbers=frozenset(earlier.numbers & self.anchors),
            parties=parties,
        )

    def _names_party(self, party: Name) -> bool:
        """In full, or by its first word unless that begins the name of another company."""
        words = stems(" ".join(party.words))
        if not words or phrase(words) in self.words:
            return bool(words)
        alike = [name for name in self.profile.names if name.keys[1] == party.keys[1]]
        return any(map(party.resembles, alike)) or (words[0] in self.anchors and not alike)

    def names_a_stranger(self, earlier: "Signals") -> bool:
        known = {word for name in earlier.profile.names for word in name.words[:1]}
        return bool(known) and any(known.isdisjoint(name.words) for name in self.profile.names)

    def is_before(self, other: "Signals") -> bool:
        """For certain: every date that it bears is earlier than the other's."""
        own = self.own_days if self.facts.stands_alone and self.facts.dates else self.days
        return bool(own and other.own_days) and max(own) < min(other.own_days)

    @property
    def edition_order(self) -> tuple[date | None, tuple[int, ...]]:
        years = re.findall(r"\b(?:19|20)\d\d\b", self.facts.heading)
        day = self.facts.effective_date or max(self.own_days, default=date(int(years[0]), 1, 1) if years else None)
        return day, tuple(map(int, re.findall(r"\d+", self.facts.edition or "")))


@dataclass(frozen=True, slots=True)
class _Evidence:
    days: frozenset[date]
    title: frozenset[str]
    numbers: frozenset[str]
    parties: frozenset[str]

    @property
    def names_it(self) -> bool:
        return bool(self.days or self.title or self.numbers)

    def is_part_of(self, other: "_Evidence") -> bool:
        within = self.days <= other.days and self.title <= other.title and self.numbers <= other.numbers
        return within and self.parties <= other.parties and self != other


def find_related(later: Signals, candidates: Sequence[Signals], linked: Sequence[Signals]) -> dict[str, RelatedReason]:
    """Those of `candidates` that `later` may bear on. `linked` are the documents that it has links to."""
    others = [each for each in candidates if each.facts.fingerprint != later.facts.fingerprint]
    found: dict[str, RelatedReason] = {each.member.id: "same_text" for each in _earlier_editions(later, others)}
    evidence = {each: later.evidence_for(each) for each in (*others, *linked) if not later.is_before(each)}
    evidence = {each: own for each, own in evidence.items() if each in linked or _is_enough(later, each, own)}
    for each, own in _best(evidence, linked):
        found.setdefault(each.member.id, "names_it" if own.names_it else "same_parties")
    return {name: reason for name, reason in found.items() if all(name != each.member.id for each in linked)}


def _is_enough(later: Signals, earlier: Signals, evidence: _Evidence) -> bool:
    both, named = len(evidence.parties) > 1, bool(evidence.title or evidence.numbers)
    has_a_later_day = any(day > min(earlier.own_days, default=date.min) for day in later.days)
    if later.facts.stands_alone:
        # Contracts of one day repeat that day, and may share a number or most of a title.
        cites_its_day = bool(evidence.days) and has_a_later_day and not evidence.days.intersection(later.facts.dates)
        if not earlier.facts.stands_alone and not evidence.title:
            return False
        if later.facts.dates and not later.names_a_stranger(earlier):
            return (both and (cites_its_day or bool(evidence.title))) or (cites_its_day and named)
        return bool(evidence.title) and (
            both or (cites_its_day and bool(evidence.parties or not earlier.profile.names))
        )
    if both:
        # One that names another contract is about that one.
        return evidence.names_it or not any(each.title or each.dates for each in later.facts.mentions)
    if evidence.days and named:
        return bool(evidence.parties) or not later.names_a_stranger(earlier)
    if not named or later.names_a_stranger(earlier):
        return False
    return bool(evidence.parties or evidence.numbers) or (earlier._is_known_by_title and has_a_later_day)


def _best(evidence: Mapping[Signals, _Evidence], linked: Sequence[Signals]) -> Iterator[tuple[Signals, _Evidence]]:
    """A letter about a contract repeats the same words as other letters about it, so only contracts outdo others."""
    firm = {own for each, own in evidence.items() if each.facts.stands_alone or each in linked}
    tied: dict[_Evidence, list[Signals]] = {}
    for each, own in evidence.items():
        outdone = any(own.is_part_of(other) for other in firm)
        untitled = not each.facts.stands_alone and firm and all(own.title <= other.title for other in firm)
        if not (outdone or untitled or (linked and not own.names_it)):
            tied.setdefault(own, []).append(each)
    for own, documents in tied.items():
        # With one party it is ours, if the contracts that fit are with several others.
        sides = {frozenset(name.keys[1] for name in each.profile.parties) for each in documents}
        if len(documents) <= MOST_TARGETS and (len(own.parties) > 1 or len(sides) == 1):
            yield from ((each, own) for each in documents)


def _earlier_editions(later: Signals, candidates: Iterable[Signals]) -> list[Signals]:
    editions = [] if later.kinds - {"supersedes"} else [each for each in candidates if _is_edition(later, each)]
    if len(editions) > (_MOST_CONTRACT_EDITIONS if later.is_contract else _MOST_EDITIONS):
        return []
    return [each for each in editions if _may_follow(later, each)]


def _is_edition(one: Signals, other: Signals) -> bool:
    ours, theirs = (each.profile.parties if each.is_contract else each.profile.names for each in (one, other))
    if other.kinds - {"supersedes"} or len(shared_names(ours, theirs)) < min(len(ours), len(theirs)):
        return False
    alike = likeness(one.facts.sketch, other.facts.sketch)
    if one.title == other.title and one.title.strip():
        return alike >= _EDITION_LIKENESS
    # Under another title it is more often another document from the same template.
    numbered = any(word.isdigit() for each in (one, other) for word in each.title.split())
    if one.is_contract or other.is_contract:
        return alike >= _RETITLED_LIKENESS and one.title == other.title and not set(one.own_days).isdisjoint(other.days)
    return alike >= _RETITLED_LIKENESS and not numbered and bool(ours) == bool(theirs) and _are_ordered(one, other)


def _are_ordered(one: Signals, other: Signals) -> bool:
    return any(a and b and a != b for a, b in zip(one.edition_order, other.edition_order, strict=True))


def _may_follow(later: Signals, earlier: Signals) -> bool:
    """Where nothing tells which came first, each may follow the other."""
    (day, edition), (other_day, other_edition) = later.edition_order, earlier.edition_order
    if day and other_day and day != other_day:
        return day > other_day
    if edition and other_edition and edition != other_edition:
        return edition > other_edition
    return not later.facts.draft or earlier.facts.draft


def _references(text: str) -> set[str]:
    """Numbers such as CN-2024-017. Not years, as in 2024/2025, nor sums."""
    found = (each.upper() for each in _REFERENCE.findall(text))
    return {each for each in found if len(each) > 5 and not re.fullmatch(r"(?:EUR|USD|GBP|CHF)\d+|\d{4}.20\d\d", each)}
