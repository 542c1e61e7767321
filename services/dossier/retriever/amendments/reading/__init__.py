"""Reads all the facts of one document."""

import hashlib
import re
from dataclasses import replace
from datetime import date

from dossier.api import limits
from dossier.retriever.amendments.facts import Facts, Mention
from dossier.retriever.amendments.reading.caveats import (
    has_a_remark,
    has_draft_legend,
    is_signed,
    is_unsigned,
    waits_on_a_condition,
    with_caveats,
)
from dossier.retriever.amendments.reading.clauses import read_clauses
from dossier.retriever.amendments.reading.cross_check import misnumberings
from dossier.retriever.amendments.reading.dates import read_dating
from dossier.retriever.amendments.reading.further_terms import with_further_terms
from dossier.retriever.amendments.reading.instructions import read_instructions
from dossier.retriever.amendments.reading.mentions import read_edition, read_mentions
from dossier.retriever.amendments.reading.opening import Opening
from dossier.retriever.amendments.reading.parties import company_names, read_parties
from dossier.retriever.amendments.reading.plain import Plain
from dossier.retriever.amendments.reading.signals import with_signals
from dossier.retriever.readers.structure import Reading


def read_facts(reading: Reading) -> Facts:
    """Blocking. Only the text counts: a file's name says nothing."""
    plain = Plain(reading.text)
    opening = Opening(plain)
    instructions = read_instructions(plain)
    mentions = read_mentions(opening, instructions)
    amends = any(mention.kind == "amends" for mention in mentions)
    ordinal = next((title.number for title in opening.own if title.number), None)
    if amends:
        instructions = with_caveats(reading.text, opening, ordinal, with_further_terms(opening, instructions))
    else:
        instructions = tuple(each for each in instructions if not each.presumed)
    dating = read_dating(opening, amends)
    if amends:
        mentions = tuple(_before(mention, dating.effective) for mention in mentions)
    parties = read_parties(opening, is_dependent=bool(mentions))
    known = {party.name for party in parties}
    heading = reading.title if reading.title and reading.title in reading.text[:2_000] else None
    titles = [title.text for title in opening.own if not (title.is_bare or title.text.islower())] or filter(
        None, [heading]
    )
    marked = has_draft_legend(reading.text)
    signed = marked and is_signed(plain)
    unsigned = amends and is_unsigned(plain)
    is_proposed = signed or (unsigned and not marked and has_a_remark(opening))
    clauses = read_clauses(reading.outline)
    facts = Facts(
        fingerprint=hashlib.sha256(re.sub(r"[\W_]+", "", reading.text).encode()).hexdigest()[:16],
        clauses=clauses,
        # An amendment cites its contract's clauses, and quotes their headings.
        misnumberings=() if amends else misnumberings(reading.text, clauses),
        titles=tuple(dict.fromkeys(titles)),
        edition=read_edition(opening),
        ordinal=ordinal,
        parties=parties,
        others=tuple(name for name in company_names(opening.text) if name not in known)[: limits.PARTIES],
        effective_date=dating.effective,
        until=dating.until,
        dates=dating.all,
        mentions=mentions,
        instructions=instructions,
        other_date=dating.other,
        draft=marked and not signed,
        unsigned=unsigned,
        conditional=amends and (is_proposed or waits_on_a_condition(plain, instructions, dating.until is not None)),
    )
    return with_signals(facts, reading, opening)


def _before(mention: Mention, day: date | None) -> Mention:
    """An amendment's own date often stands beside its contract's title, and must not pick another contract."""
    others = tuple(each for each in mention.dates if each != day)
    return replace(mention, dates=others) if day and others and min(others) < day else mention
