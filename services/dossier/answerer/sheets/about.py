"""What an export says of itself: its day, its filter, and what it leaves out or can't tell."""

from collections.abc import Iterator

from dossier.api.reviews import ANY_RULE, BY_SEVERITY, Review, RowFilter
from dossier.values.written import written


def about(review: Review, query: RowFilter) -> list[str]:
    """Sentences."""
    total = review.progress.total
    lines = [f"{review.name}, as of {written('date', str(review.today))}."]
    filters = "; ".join(_filters(query))
    lines.append(
        f"Filter: {filters}. It lists {review.matching:,} of {_rows(total)}." if filters else f"{_rows(total)}."
    )
    if review.where_undecided and not query.where_undecided:
        lines.append(f"Left out because the filter could not be decided: {_rows(review.where_undecided)}.")
    if query.sort or query.descending:
        by = "severity" if query.sort == BY_SEVERITY else query.sort or "document"
        lines.append(f"Sorted by {by}{', descending' if query.descending else ''}.")
    if review.state != "done":
        lines.append(f"The review is {review.state}, with {review.progress.done:,} of {_rows(total)} read.")
    for words, count in (
        ("Rows with a failed cell", review.progress.failed),
        ("Rows that may be out of date", review.outdated_rows),
        ("New documents that are in no row yet", review.new_documents),
    ):
        if count:
            lines.append(f"{words}: {count:,}. Run the review again.")
    if review.rule_counts:
        lines.append(f"Rules, in the whole review: {_counted(review.broken_rows, review.undecided_rows)}.")
        lines += (f"{each.name}: {_counted(each.broken, each.undecided)}." for each in review.rule_counts)
    return lines


def _filters(query: RowFilter) -> Iterator[str]:
    if query.key:
        yield f"the row {query.key}"
    if query.search:
        yield f'the search "{query.search}"'
    if query.status:
        yield f"{query.field or 'a cell'} is {query.status.replace('_', ' ')}"
    if query.violation:
        yield f"breaks {_rule(query.violation)}"
    if query.undecided:
        yield f"can't decide {_rule(query.undecided)}"
    if query.where:
        yield f"can't decide {query.where}" if query.where_undecided else query.where


def _rule(name: str) -> str:
    return "a rule" if name == ANY_RULE else f'"{name}"'


def _counted(broken: int, undecided: int) -> str:
    return f"broken in {_rows(broken)}, undecided in {_rows(undecided)}"


def _rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"
