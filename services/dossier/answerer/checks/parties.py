"""The parties that a claim names. People use their names, and contracts their roles."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from dossier.answerer.checks.verdict import Doubt, Failure, Verdict
from dossier.answerer.evidence.tags import metadata_text
from dossier.api.facts import Party
from dossier.api.retrieve import Result
from dossier.text.words import FUNCTION_WORDS

_NAME = r"[A-Z][\w&.'’-]{0,40}+(?: [A-Z][\w&.'’-]{0,40}+){0,4}"
_CONTRACT = r"(?:agreement|contract|MSA|NDA|lease)\b"
_CONTRACT_OF = re.compile(
    rf"\b(?:[Tt]he|[Oo]ur) (?P<before>[A-Z][\w&-]{{1,40}}) {_CONTRACT}|{_CONTRACT} with (?P<after>{_NAME})"
)
_SHORTEST_NAME = 3


class Mention(NamedTuple):
    start: int
    end: int
    party: Party
    by_role: bool


def mentions(text: str, parties: Sequence[Party]) -> list[Mention]:
    """In order. A spelling that two parties share names neither."""
    owners: dict[str, list[Party]] = {}
    for party in parties:
        for spelling in _spellings(party):
            owners.setdefault(spelling, []).append(party)
    known = sorted((spelling for spelling, each in owners.items() if len(each) == 1), key=len, reverse=True)
    found = []
    for match in re.finditer(rf"(?<!\w)(?:{'|'.join(map(re.escape, known))})(?!\w)", text, re.I) if known else ():
        for party in owners.get(match[0].lower(), ()):
            by_role = match[0].lower() == (party.role or "").lower()
            if by_role or not match[0].islower():
                found.append(Mention(*match.span(), party, by_role))
    return found


def in_words_of(premise: str, claim: str, parties: Sequence[Party]) -> tuple[str, str]:
    """The claim with each party as the premise calls it, and a sentence on those that the premise doesn't name."""
    called: dict[str, list[str]] = {}
    for mention in mentions(premise, parties):
        called.setdefault(mention.party.name, []).append(premise[mention.start : mention.end])
    unnamed: dict[str, None] = {}
    for start, end, party, by_role in reversed(mentions(claim, parties)):
        spellings = called.get(party.name)
        if not spellings and not by_role:
            unnamed[f"{claim[start:end]} is {f'the {party.role},' if party.role else ''} a party."] = None
        elif spellings and claim[start:end].lower() not in map(str.lower, spellings):
            claim = claim[:start] + spellings[0] + claim[end:]
    return claim, " ".join(" ".join(unnamed).split())


def check_company(verdict: Verdict, sources: Iterable[Result], question: str) -> Iterator[Failure | Doubt]:
    """A claim about one company's contract is not shown by another's."""
    claim, cited = verdict.statement.text, [quote.source for quote in verdict.quotes]
    others = [source for source in sources if _document(source) not in map(_document, cited)]
    title = cited[0].title or cited[0].document_id
    for name in _companies(claim, cited, others):
        if not any(_concerns(source, name) for source in cited):
            reason = f'It is about {name}, and its quote is from "{title}", to which {name} is no party.'
            yield Failure("value_not_in_quote", reason, name, "other_company")
            return
    # A claim that names nobody is taken to be about whomever the question names.
    if any(
        mentions(claim, source.parties) and not all(each.by_role for each in mentions(claim, source.parties))
        for source in cited
    ):
        return
    asked = _companies(question, cited, others)
    lacking = [name for name in asked if not any(_concerns(source, name) for source in cited)]
    if lacking and any(all(_concerns(source, name) for name in asked) for source in others):
        reason = f'The question is about {lacking[0]}, and the quote is from "{title}", to which it is no party.'
        yield Doubt("other_company", reason, lacking[0], arguable=True)


def _companies(text: str, cited: Sequence[Result], others: Sequence[Result]) -> list[str]:
    """The names in `text` that tell contracts apart. A policy has no parties, and may concern any company."""
    named = [(match["before"] or match["after"]).split()[0].rstrip(".") for match in _CONTRACT_OF.finditer(text)]
    if not all(source.parties for source in cited):
        return [name for name in named if any(_concerns(source, name) for source in others)]
    for source in (*cited, *others):
        named += [text[each.start : each.end] for each in mentions(text, source.parties) if not each.by_role]
    return list(dict.fromkeys(named))


def _concerns(source: Result, name: str) -> bool:
    parties = (each for party in source.parties for each in (party.name, party.role or "", *party.aliases))
    about = (source.title or "", source.document_id, source.section or "", metadata_text(source), source.text, *parties)
    return re.sub(r"['’]s$", "", name).casefold() in " ".join(about).casefold()


def _document(source: Result) -> tuple[str | None, str]:
    return source.collection, source.family_id or source.document_id


def _spellings(party: Party) -> set[str]:
    """ "Holiday RV Superstores, Inc." is "Holiday RV" too."""
    words = party.name.removeprefix("The ").replace(",", " ").split()
    names = {party.name, *party.aliases, *(" ".join(words[:count]) for count in range(1, len(words) + 1))}
    spellings = {name.lower() for name in names if len(name) >= _SHORTEST_NAME or name in party.aliases}
    return (spellings - FUNCTION_WORDS) | ({party.role.lower()} if party.role else set())
