"""The terms of a contract that renews by itself, and the days by which notice stops it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta

from dossier.values.operands import DAY_S, Day, Duration, UndecidableError, shifted

NO_NOTICE = Duration()


@dataclass(frozen=True)
class Term:
    renewals: int
    """How many came before it: 0 for the first term."""
    end: Day
    deadline: Day
    """For notice that it shall not renew."""


def next_term(
    first_end: Day, period: Duration | None, notice: Duration, today: date, former: Sequence[tuple[Duration, date]] = ()
) -> Term | None:
    """The first term whose deadline has not passed on every reading. With no `period` there is only one term.

    `former` has each earlier period, oldest first, with the day on which it was amended. A term that had begun by then
    keeps its length.
    """
    renewals = 0
    for length, amended in former:
        if running := _next_term(first_end, length, NO_NOTICE, amended - timedelta(days=1)):
            first_end, renewals = running.end, renewals + running.renewals
    found = _next_term(first_end, period, notice, today)
    return found and replace(found, renewals=renewals + found.renewals)


def _next_term(first_end: Day, period: Duration | None, notice: Duration, today: date) -> Term | None:
    """Each end is counted from the first, so that one short month doesn't move all the later ends."""
    now = Day.of(today).earliest

    def term(renewals: int) -> Term:
        step = period or Duration()
        end = shifted(first_end, Duration(step.months * renewals, step.least * renewals, step.most * renewals))
        return Term(renewals, end, shifted(end, -notice))

    if notice.mean_seconds < 0 or (period is not None and (period.months < 0 or period.mean_seconds < DAY_S)):
        raise UndecidableError
    found = term(0)
    if found.deadline.latest >= now:
        return found
    if period is None:
        return None
    if period.least != period.most:
        # The readings drift apart with each renewal.
        raise UndecidableError
    # Months differ from their mean by a few days in all, so this starts just short of the term that we look for.
    behind = now - found.deadline.latest - timedelta(days=8)
    found = term(max(int(behind.total_seconds()) // period.mean_seconds, 0) + 1)
    while found.deadline.latest < now:
        found = term(found.renewals + 1)
    return found
