"""A claim and its quotes, put as the entailment model reads best. One reading that entails the claim is enough."""

import re
from collections.abc import Sequence

from dossier.answerer.changes import amended_sentences, instruction_of, later_changes, lies_in
from dossier.answerer.checks.parties import in_words_of
from dossier.answerer.checks.premises import Premise, plain, premise_of
from dossier.answerer.checks.verdict import Quote, Verdict
from dossier.answerer.markup.statements import Statement
from dossier.answerer.values import read_values
from dossier.api.retrieve import Result
from dossier.text.clauses import ATTACHMENTS, SECTIONS

_PART = rf"(?i:{SECTIONS}|article|{ATTACHMENTS})s? [\dA-Z][\w.()]{{0,12}}(?<!\.)"
_KIND = r"(?i:agreement|contract|policy|handbook|manual|order form|amendment|MSA|NDA|lease|terms)(?: No\. \d+| \d+)?"
_DOCUMENT = rf"(?:[Tt]he |[Yy]our |[Oo]ur )?(?:[A-Z\d][\w&.'’-]{{0,30}} ){{0,5}}{_KIND}(?: with [A-Z][\w&-]{{0,30}})?"
_PLACE = rf"(?:{_PART}(?: of {_DOCUMENT})?|{_DOCUMENT})"
# Code has checked these, and a quote seldom says where it stands.
_ATTRIBUTION = re.compile(
    rf"\A(?:(?:Under|According to|Per|In|As set out in) {_PLACE}, "
    rf"|{_PLACE} (?:says|states|provides)(?: that)? (?=(?:\S+ ){{3}}))"
    rf"| \((?:see )?{_PART}\)|,? (?:under|per|according to) {_PLACE}(?=\.?\Z)"
)
_OPENING = re.compile(r"\A(?:Yes|No|However|Also|In addition|Additionally|In short|So|Therefore)[,.:;—–] ?")
_OWN_ROLE = re.compile(r"\b(?:I am|I['’]m|[Ww]e are|[Ww]e['’]re) ((?:the|an?) \w{1,30}(?: [A-Z]\w{1,30})?)")
_RESULTS = {"date": "date", "duration": "time", "money": "amount", "percent": "percentage"}

Reading = tuple[str, str]
"""A premise, and the claim in its words."""


def readings_of(verdict: Verdict, sources: Sequence[Result], given: Sequence[str]) -> list[Reading]:
    """The likeliest first: the words as amended, the quotes' own sentences, and those in their setting."""
    statement, quotes = verdict.statement, verdict.quotes
    claim = _ATTRIBUTION.sub("", _OPENING.sub("", statement.text)) or statement.text
    claim = claim[:1].upper() + claim[1:]
    premises = {quote: premise_of(quote, claim, sources) for quote in quotes}
    claim = _without_results(claim, statement)
    is_mixed = len({quote.source.document_id for quote in quotes}) > 1
    narrow = [_from(quote, each.text) if is_mixed else each.text for quote, each in premises.items()]
    roles = [f"You are {role}." for text in given for role in _OWN_ROLE.findall(text)]
    wide = [*roles[:1], *(part for quote, each in premises.items() for part in _in_its_setting(quote, each, claim))]
    parties = list({party.name: party for quote in quotes for party in quote.source.parties}.values())
    readings = []
    for parts in filter(None, (_in_force(premises, sources), narrow, wide)):
        premise = " ".join(dict.fromkeys(filter(None, parts)))
        worded, introduction = in_words_of(premise, claim, parties)
        readings.append((f"{introduction} {premise}".strip(), worded))
    return list(dict.fromkeys(readings))


def spans_changes(verdict: Verdict, sources: Sequence[Result]) -> bool:
    """Whether it quotes an amendment's instruction, whose old and new words contradict each other."""
    return any(instruction_of(quote, sources) for quote in verdict.quotes)


def _without_results(claim: str, statement: Statement) -> str:
    """Code has done the sums. The model can't, and takes a value that it does not see for a contradiction."""
    for result, _ in statement.sums:
        for value in read_values(result)[:1]:
            claim = claim.replace(result, f"a certain {_RESULTS.get(value.kind, 'number')}")
    return claim


def _from(quote: Quote, words: str) -> str:
    return f"{plain(quote.source.title or quote.source.document_id)} says: {words}"


def _in_its_setting(quote: Quote, premise: Premise, claim: str) -> list[str]:
    source, day = quote.source, quote.source.effective_date
    dated = f", in force from {day.day} {day:%B %Y}" if day and str(day.year) in claim else ""
    return [f"From {plain(source.title or source.document_id)}{dated}:", premise.setting, premise.explained]


def _in_force(premises: dict[Quote, Premise], sources: Sequence[Result]) -> list[str]:
    """The quotes with the quoted changes made. Empty where none is quoted."""
    quotes = list(premises)
    instructions = {quote: instruction_of(quote, sources) for quote in quotes}
    parts = [plain(sentence) for sentence in amended_sentences(quotes, sources)][-1:]
    for quote, change in instructions.items():
        if any(lies_in(other, later) for later in later_changes(quote, sources) for other in quotes):
            continue
        if change is None:
            parts.append(premises[quote].text)
        elif change.new and not change.old:
            parts.append(plain(change.new))
    days = [change.effective_date for change in instructions.values() if change and change.effective_date]
    since = [f"This is so now, by an amendment, since {day.day} {day:%B %Y}." for day in sorted(days)[-1:]]
    return [*parts, *since] if parts and any(instructions.values()) else []
