"""A review in a terminal."""

from collections.abc import Iterable, Sequence

from dossier.api.extract import ExtractField
from dossier.api.reviews import Review, ReviewRow, ReviewSummary
from dossier.cli.terminal import show
from dossier.values.written import written, written_cell


def state_line(review: ReviewSummary) -> str:
    progress = review.progress
    failed = f", {progress.failed} with errors" if progress.failed else ""
    rows = f"{progress.done} of {progress.total} rows{failed}"
    outdated = f"{review.outdated_rows} row(s) may be out of date." if review.outdated_rows else None
    new = f"{review.new_documents} document(s) are in no row yet." if review.new_documents else None
    cure = "Run it again." if (outdated or new) and review.state == "done" else None
    return " ".join(filter(None, (f"{review.name}: {review.state}, {rows}.", review.detail, outdated, new, cure)))


def rules_line(broken_rows: int, undecided_rows: int) -> str:
    return f"{broken_rows} row(s) break a rule, and {undecided_rows} leave one undecided."


def matching_line(review: Review) -> str:
    line = f"{review.matching} of {review.progress.total} rows match."
    if review.where_undecided:
        return f"{line} {review.where_undecided} can't be decided by --where: --where-undecided lists them."
    return line


def show_review(review: Review, fields: Sequence[ExtractField], rows: Iterable[ReviewRow]) -> None:
    show(state_line(review), "bold")
    if review.today:
        show(f"As of {written('date', review.today.isoformat())}.")
    if review.rule_counts:
        show(rules_line(review.broken_rows, review.undecided_rows))
    for rule in review.rule_counts:
        severity = f" ({rule.severity})" if rule.severity else ""
        show(f"{rule.name}{severity}: {rule.broken} broken, {rule.undecided} undecided", indent=2)
    names = {rule.rule: rule.name for rule in review.rule_counts}
    for row in rows:
        _show_row(row, fields, names)


def _show_row(row: ReviewRow, fields: Sequence[ExtractField], rule_names: dict[str, str]) -> None:
    show()
    show(f"{row.key}  {row.title}" if row.title and row.title != row.key else row.key, "bold")
    for reason in row.outdated:
        show(f"Out of date: {reason.message}", "yellow", indent=2)
    if row.our_role:
        show(f"We are: {row.our_role}", indent=2)
    for field in fields:
        cell = row.cells.get(field.name)
        note = f"  {cell.detail}" if cell and field.formula and cell.detail else ""
        corrected = " (corrected)" if cell and cell.correction and cell.correction.action == "correct" else ""
        show(f"{field.name}: {written_cell(field.type, cell)}{corrected}{note}", indent=2)
    for violation in row.violations:
        show(f"Breaks: {violation.name or violation.rule}. {violation.message}", "red", indent=2)
    for rule in row.unchecked_rules:
        show(f"Undecided: {rule_names.get(rule, rule)}", "yellow", indent=2)
