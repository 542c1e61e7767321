"""Sort a field's findings into those in force and those that an amendment or a later version has overtaken.

The model points at every value that it sees. Which of them holds is decided here, from the documents' links.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from dossier.answerer import changes
from dossier.answerer.checks.quotes import find_quote
from dossier.answerer.checks.recognition import check_recognition
from dossier.answerer.checks.verdict import Quote
from dossier.answerer.extraction.grouping import RowDocuments
from dossier.answerer.extraction.rereading import QUANTITIES, reread, values_in
from dossier.answerer.extraction.typed import Finding
from dossier.api.extract import ExtractField
from dossier.api.facts import Change, Edit, Link
from dossier.api.retrieve import Result


@dataclass
class Terms:
    current: list[Finding] = field(default_factory=list)
    earlier: list[Finding] = field(default_factory=list)
    ended: str | None = None
    """What took an earlier value away."""
    presumed: str | None = None
    """Why the current value prevails, where no clause number shows it."""


def since(finding: Finding) -> date | None:
    """The day from which its value holds, which is that of its latest document."""
    return max(filter(None, (quote.source.effective_date for quote in finding.quotes)), default=None)


@dataclass(frozen=True)
class Timeline:
    """One field, in one row."""

    wanted: ExtractField
    row: RowDocuments
    sources: Sequence[Result]

    def settle(self, findings: Sequence[Finding]) -> Terms:
        terms = Terms()
        findings = [self._by_its_own_words(finding) for finding in findings if not self._is_beside_the_point(finding)]
        applied: list[Change] = []
        for finding in findings:
            if finding.problem is None:
                applied += self._follow(finding, findings, terms)
        # "one hundred and twenty (120)" is no duration, and the model may point at it all the same.
        terms.current += (each for each in findings if each.problem and not _lies_in_any(each, applied))
        self._let_amendments_prevail(terms)
        return terms

    def _follow(self, finding: Finding, findings: Sequence[Finding], terms: Terms) -> list[Change]:
        """Takes a finding through its changes. Gives those from which code has read a value."""
        quote = self._anchor(finding)
        if ended := self._ended(quote):
            terms.earlier.append(finding)
            terms.ended = ended
            return []
        applied: list[Change] = []
        wording = changes.Wording(quote.source.text, quote.start, quote.end)
        steps = changes.steps(quote, self.sources, self.row.as_of)
        for index, step in enumerate(steps):
            assert finding.value is not None
            value = reread(self.wanted, finding.value, wording, step)
            if value != finding.value:
                terms.earlier.append(finding)
            if value is None or step.after is None:
                self._hand_over(finding, [step.change for step in steps[index:]], findings, terms)
                return applied
            if value != finding.value:
                source = changes.as_passage(step.change, quote.source)
                instruction = Quote(source, 0, len(source.text))
                doubt = next(check_recognition(str(value), [instruction]), None)
                finding = Finding((instruction, quote), value, problem=doubt.reason if doubt else None)
            applied.append(step.change)
            wording = step.after
        terms.current.append(finding)
        return applied

    def _hand_over(self, finding: Finding, later: Sequence[Change], findings: Sequence[Finding], terms: Terms) -> None:
        """Code can read no further, so a finding in one of the later changes must carry on."""
        if any(other.value is not None and _lies_in_any(other, later) for other in findings):
            return
        reason = changes.described(later[-1])
        if later[-1].action == "delete":
            terms.ended = f"{reason}."
        else:
            sources = (changes.as_passage(change, finding.quotes[0].source) for change in later)
            quotes = tuple(Quote(source, 0, len(source.text)) for source in sources)
            terms.current.append(Finding(quotes, problem=f"{reason}, and no value was read from the new words."))

    def _let_amendments_prevail(self, terms: Terms) -> None:
        """An amendment's value that no clause number places still overtakes what is older."""
        terms.current = [each for each in terms.current if not self._recites(each, terms.earlier)]
        for finding in sorted(terms.current, key=lambda each: since(each) or date.min, reverse=True):
            if finding not in terms.current or not self._is_unplaced(finding):
                continue
            amendment = self._anchor(finding).source
            overtaken = [each for each in terms.current if each.value is not None and self._precedes(each, amendment)]
            if overtaken := [each for each in overtaken if each.value != finding.value]:
                terms.earlier += overtaken
                terms.presumed = f"{amendment.document_id} names no clause for it. Its value is taken as the later one."
                terms.current = [
                    each for each in terms.current if each not in overtaken and not self._recites(each, overtaken)
                ]

    def _precedes(self, finding: Finding, amendment: Result) -> bool:
        source, amended = self._anchor(finding).source, self._amended(amendment)
        is_older = (source.effective_date or date.max) < (amendment.effective_date or date.min)
        is_sibling = not amended.isdisjoint(self._amended(source))
        return source.collection == amendment.collection and (
            source.document_id in amended or (is_older and is_sibling)
        )

    def _is_unplaced(self, finding: Finding) -> bool:
        if finding.value is None:
            return False
        quote = self._anchor(finding)
        if not self._amended(quote.source) or changes.instruction_of(quote, self.sources):
            return False
        if edit := self._edit(quote):
            return edit.action != "add"
        # Outside its instructions, an amendment's dates and names are as likely its own.
        return self.wanted.type in ("number", "money", "duration")

    def _recites(self, finding: Finding, earlier: Sequence[Finding]) -> bool:
        """ "Whereas the fee is EUR 100" in an amendment, which goes on to change it."""
        if finding.value is None or all(finding.value != each.value for each in earlier):
            return False
        quote = self._anchor(finding)
        return bool(self._amended(quote.source)) and not self._edit(quote)

    def _is_beside_the_point(self, finding: Finding) -> bool:
        """The words that an instruction takes out, a change that is yet to come, or an amendment's own date."""
        if finding.value is None:
            return False
        quote = self._anchor(finding)
        change = changes.instruction_of(quote, self.sources)
        if change and (change.effective_date or date.min) > self.row.as_of:
            return True
        if edit := change or self._edit(quote):
            return self._states(edit.old or "", finding) and not self._states(edit.new or "", finding)
        amends_this_row = not self._amended(quote.source).isdisjoint(each.id for each in self.row.to_read)
        return amends_this_row and finding.value == str(quote.source.effective_date)

    def _ended(self, quote: Quote) -> str | None:
        change = changes.instruction_of(quote, self.sources)
        if change and change.until and change.until < self.row.as_of:
            return f"{change.document_id} expired on {change.until}."
        family = {each.id: each for each in self.row.to_read if each.collection == quote.source.collection}
        for each in map(family.__getitem__, {quote.source.document_id, *self._amended(quote.source)} & family.keys()):
            if each.superseded_by and each.superseded_by.document_id in family:
                return f"{each.id} was superseded by {each.superseded_by.document_id}."
        return None

    def _by_its_own_words(self, finding: Finding) -> Finding:
        """A model may state the value in force beside a cite of the old words, which is where code starts from."""
        if finding.problem and self.wanted.type in QUANTITIES:
            for quote in finding.quotes:
                later = [step.change for step in changes.steps(quote, self.sources, self.row.as_of)]
                if _lies_in_any(finding, later) and len(values := values_in(self.wanted, quote.text)) == 1:
                    return replace(finding, quotes=(quote,), value=values[0], problem=None)
        return finding

    def _anchor(self, finding: Finding) -> Quote:
        """Of a finding's quotes, the latest that holds its value."""
        if len(finding.quotes) == 1:
            return finding.quotes[0]
        return max(
            finding.quotes,
            key=lambda quote: (self._states(quote.text, finding), quote.source.effective_date or date.min),
        )

    def _states(self, words: str, finding: Finding) -> bool:
        if self.wanted.type in QUANTITIES:
            return finding.value in values_in(self.wanted, words)
        return find_quote(str(finding.value), words) is not None

    def _links(self, source: Result) -> list[Link]:
        name = source.collection, source.document_id
        return [link for each in self.row.everything if (each.collection, each.id) == name for link in each.links]

    def _amended(self, source: Result) -> set[str]:
        return {link.document_id for link in self._links(source) if link.kind == "amends" and link.document_id}

    def _edit(self, quote: Quote) -> Edit | None:
        start, end = quote.place[-2:]
        edits = (edit for link in self._links(quote.source) for edit in link.changes)
        return next((edit for edit in edits if edit.start < end and start < edit.end), None)


def _lies_in_any(finding: Finding, among: Sequence[Change]) -> bool:
    return any(changes.lies_in(quote, change) for quote in finding.quotes for change in among)
