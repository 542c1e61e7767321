"""Decides which labels open clauses, by what the rest of the document says: its contents list and its numbering."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise

from dossier.retriever.readers.labels import LABEL_REACH, Label, follows, read_label
from dossier.retriever.readers.page_breaks import PAGE_LINE
from dossier.retriever.readers.structure import Unit
from dossier.text.clauses import ATTACHMENTS

UNITS_ABOVE_TITLE = 6
_PAGED = re.compile(r"[^\d\n]{3,80}?\.{12}|[^\d\n]{3,120}+(?<=[\s.])\d{1,3}(?=\s\s|$|\s(?i:section|article|\d+\.\d))")
"""A caption and the number of its page, or the dots that lead there."""
_CONTENTS = re.compile(rf"(?i)(?:(?:table|list|index) of )?(?:contents|index|(?:(?:{ATTACHMENTS})s(?: and | & )?)+):?")
_WORD = re.compile(r"[^\W\d]+")
_SENTENCE = re.compile(r" [a-z]{2,}[.;:]$")


def clause_labels(units: Sequence[Unit], openings: Sequence[str]) -> list[Label | None]:
    """For each unit, the label of the clause or attachment that it opens."""
    labels = [read_label(opening, weak=True) for opening in openings]
    listed = {at for at in _listed(openings, labels) if not units[at].level}
    numbered = [(at, label) for at, label in enumerate(labels) if label and label.counted and at not in listed][::-1]
    firm = [(at, label) for at, label in numbered if not label.weak]
    last: tuple[int, ...] = ()
    attachment, stamps = "", set()
    promised = False  # A contents list names clauses, and no attachment comes before those.
    for at, label in enumerate(labels):
        if at in listed:
            labels[at], promised = None, promised or bool(label and label.counted)
        elif not last and at and units[at].kind == "row":
            promised = promised or bool(_CONTENTS.fullmatch(openings[at - 1]))
        elif label and label.counted:
            if label.weak and not (units[at].level and len(label.number) == 1):
                # A figure in its turn is no clause if the next sure one has that turn.
                taken = follows(last, sure := _next(firm, at)) and not follows(label.number, sure)
                leads = label.end < len(openings[at]) and follows(label.number, _next(numbered, at))
                labels[at] = label if leads or (follows(last, label.number) and not taken) else None
            last = label.counted if labels[at] else last
        elif label and label.division == "attachment":
            if at < UNITS_ABOVE_TITLE // 2 and not units[at].level:
                stamps.add(label.text)  # The whole document is that exhibit.
            following = _next(numbered, at)
            # Where the numbering goes on after it, it was a footer or an entry of a list.
            goes_on = last and follows(last, following) and label.text.startswith(attachment)
            below = labels[at + 1] if at + 1 < len(labels) else None
            in_a_list = at - 1 in listed or bool(below and below.division == "attachment")
            announced = following and (promised or in_a_list or _CONTENTS.fullmatch(openings[at - 1]))
            # It would hold the whole agreement.
            is_early = not (last or attachment) and at < len(labels) * (0.75 if announced else 0.25 * in_a_list)
            is_footer = label.text in stamps or goes_on or PAGE_LINE.fullmatch(openings[at])
            if not units[at].level and (is_footer or is_early or openings[at].endswith((";", "; and"))):
                labels[at] = None
                listed.add(at)
            else:
                last, attachment = (), label.text
    return labels


def _next(coming: list[tuple[int, Label]], at: int) -> tuple[int, ...]:
    """The first number after unit `at`. Those up to it are taken off the end of `coming`."""
    while coming and coming[-1][0] <= at:
        coming.pop()
    return coming[-1][1].counted if coming else ()


def _listed(openings: Sequence[str], labels: Sequence[Label | None]) -> Iterator[int]:
    """The entries of contents lists. They have page numbers, or have no text and come again further on."""

    def key(at: int) -> tuple[object, ...]:
        """Its number and the first word of its caption, which may stand below it."""
        label = labels[at]
        word = label and _WORD.search(" ".join([openings[at][label.end :], *openings[at + 1 : at + 2]]))
        return (label.counted or label.text.lower(), word and word[0].lower()) if label else ()

    def is_prose(at: int) -> bool:
        is_long = len(openings[at]) >= LABEL_REACH - 1
        return at not in paged and (is_long or bool(_SENTENCE.search(openings[at][-20:])))

    paged = {at: page for at, x in enumerate(labels) if x and (page := _PAGED.match(openings[at], x.end))}
    for at, page in paged.items():
        if at - 1 in paged or at + 1 in paged or read_label(openings[at][page.end() :].lstrip()):
            yield at
    last_of = cache(lambda: {key(at): at for at, label in enumerate(labels) if label})
    for run in (list(run) for prose, run in groupby(range(len(labels)), is_prose) if not prose):
        entries = {at: label for at in run if (label := labels[at]) and not label.text.endswith(")")}
        headed = bool(entries) and any(map(_CONTENTS.fullmatch, openings[run[0] : run[-1]]))
        empty = sum(len(one.counted) >= len(other.counted) for one, other in pairwise(entries.values()))
        again = [at for at in entries if last_of()[key(at)] > at] if headed or empty > 1 else []
        yield from again if headed or len(again) > 2 else ()
