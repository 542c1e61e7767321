"""The claim checks against planted faults: `python -m benchmarks.checks CUAD_FOLDER`.

The folder is in BEIR layout, with labelled spans in `metadata.evidence`. Each span is a quote, and its source is the
span with 400 characters of the contract on each side.

- A faithful claim gives one of the span's values in another spelling, in the span's own sentence or in a short new
  one. Its quote has other whitespace and quotation marks.
- A faulty claim has that value changed, in any spelling, to one that the span doesn't state. Or its quote is wrong: it
  has a "not" inserted, comes from the same kind of clause in another contract, or starts in the middle of a number.

Values are found and spelled by `planted_values`, which shares nothing with the product. A fault counts as caught only
with the right problem; a faithful claim counts as flagged with any. Cases are distinct, and drawn with a fixed seed.
"""

import argparse
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path

from benchmarks.planted_values import Fact, find_facts
from dossier.answerer.checks.claims import check_claim
from dossier.answerer.checks.verdict import Cite, Statement
from dossier.api.retrieve import Result

MARGIN = 400
CAUGHT_AT_LEAST, FLAGGED_AT_MOST = 0.99, 0.02


@dataclass(frozen=True)
class Span:
    contract: str
    title: str
    category: str
    text: str
    source: str


@dataclass(frozen=True)
class Case:
    kind: str
    problem: str | None
    claim: str
    quote: str
    span: Span

    def is_judged_rightly(self) -> bool:
        place = {"chunk_id": "1", "collection": "cuad", "document_id": self.span.contract, "version": "1"}
        source = Result(**place, title=self.span.title, start=0, end=len(self.span.source), text=self.span.source)
        verdict = check_claim(Statement(self.claim, (Cite(1, self.quote),)), {1: source})
        return self.problem in verdict.problems if self.problem else verdict.passed


def read_spans(folder: Path) -> list[Span]:
    def records(name: str) -> list[dict]:
        return [json.loads(line) for line in (folder / name).read_bytes().splitlines()]

    contracts = {contract["_id"]: contract for contract in records("corpus.jsonl")}
    spans = {}
    for labels in (query["metadata"] for query in records("queries.jsonl")):
        for span in labels["evidence"]:
            contract = contracts[span["doc_id"]]
            source = contract["text"][max(span["start"] - MARGIN, 0) : span["end"] + MARGIN]
            spans[source] = Span(span["doc_id"], contract["title"], labels["category"], span["quote"], source)
    return list(spans.values())


def retyped(text: str) -> str:
    return re.sub(r'"([^"]*)"', r"“\1”", " ".join(text.split())).replace("'", "’")


def value_cases(span: Span) -> Iterator[Case]:
    facts, quote = find_facts(span.text), retyped(span.text)

    def is_new(fact: Fact) -> bool:
        return not any(fact.equals(stated) for stated in facts.values())

    for (start, end), fact in facts.items():
        variants = [(f"respelled {fact.kind}", None, fact)]
        variants += [(kind, "value_not_in_quote", wrong) for kind, wrong in fact.corruptions() if is_new(wrong)]
        for kind, problem, variant in variants:
            for spelling in (spelling for spelling in variant.spellings() if spelling != span.text[start:end]):
                yield Case(kind, problem, retyped(span.text[:start] + spelling + span.text[end:]), quote, span)
                yield Case(kind, problem, f"The clause gives {spelling} for this.", quote, span)
        cut = re.compile(r"\d[.,]?([1-9][\d,]*(?:\.\d+)?)").search(span.text, start, end)
        if cut and fact.kind != "date" and is_new(tail := replace(fact, value=Decimal(cut[1].replace(",", "")))):
            for spelling in tail.spellings():
                claim = f"The clause gives {spelling} for this."
                yield Case("quote cuts a value", "value_not_in_quote", claim, span.text[cut.start(1) :], span)


def quote_cases(span: Span, others: list[Span]) -> Iterator[Case]:
    for verb in re.finditer(r"\b(?:shall|will|may|must|is)\b(?!\s+not)", span.text):
        negated = retyped(f"{span.text[: verb.end()]} not{span.text[verb.end() :]}")
        yield Case("inserted 'not'", "quote_not_found", negated, negated, span)
    for other in others:
        if other.contract != span.contract and retyped(other.text) not in retyped(span.source):
            yield Case("another contract's quote", "quote_not_found", retyped(other.text), retyped(other.text), span)


def draw(spans: list[Span], each: int) -> dict[str, list[Case]]:
    """Up to `each` faults of every kind, and as many faithful claims as there are faults."""
    chance = random.Random(0)
    by_category, faults, faithful = defaultdict(list), defaultdict(list), []
    for span in spans:
        by_category[span.category].append(span)
    for span in spans:
        alike = by_category[span.category]
        for case in dict.fromkeys([*value_cases(span), *quote_cases(span, chance.sample(alike, min(3, len(alike))))]):
            (faults[case.kind] if case.problem else faithful).append(case)
    drawn = {kind: chance.sample(cases, min(each, len(cases))) for kind, cases in sorted(faults.items())}
    chosen = chance.sample(faithful, min(sum(map(len, drawn.values())), len(faithful)))
    for case in sorted(chosen, key=lambda case: case.kind):
        drawn.setdefault(case.kind, []).append(case)
    return drawn


def report(title: str, drawn: dict[str, list[Case]], show_errors: bool) -> float:
    """Prints a line for each kind, and returns the share that the checks failed."""
    print(f"\n{title:<28}{'cases':>7}{'failed':>8}{'share':>9}")
    counts = {}
    for kind, cases in drawn.items():
        wrong = [case for case in cases if not case.is_judged_rightly()]
        counts[kind] = len(cases), len(cases) - len(wrong) if cases[0].problem else len(wrong)
        for case in wrong if show_errors else []:
            print(json.dumps({"kind": kind, "claim": case.claim, "quote": case.quote}, ensure_ascii=False))
    total, failed = counts["all"] = tuple(map(sum, zip(*counts.values(), strict=True)))
    for kind, (count, flagged) in counts.items():
        print(f"{kind:<28}{count:>7}{flagged:>8}{flagged / count:>9.1%}")
    return failed / total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--each", type=int, default=250, help="faults of each kind")
    parser.add_argument("--show-errors", action="store_true", help="print each case that was judged wrongly")
    arguments = parser.parse_args()
    drawn = draw(read_spans(arguments.folder), arguments.each)
    faults = {kind: cases for kind, cases in drawn.items() if cases[0].problem}
    caught = report("Faults", faults, arguments.show_errors)
    flagged = report("Faithful", {kind: drawn[kind] for kind in drawn if kind not in faults}, arguments.show_errors)
    met = caught >= CAUGHT_AT_LEAST and flagged <= FLAGGED_AT_MOST
    print(f"\nCaught {caught:.1%} (at least {CAUGHT_AT_LEAST:.0%}), flagged {flagged:.1%}", end=" ")
    print(f"(at most {FLAGGED_AT_MOST:.0%}): {'met' if met else 'MISSED'}")
    return int(not met)


if __name__ == "__main__":
    raise SystemExit(main())
