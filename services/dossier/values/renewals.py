"""The terms of a contract that renews by itself, and the days by which notice stops it."""

from dataclasses import dataclass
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


def next_term(first_end: Day, period: Duration | None, notice: Duration, today: date) -> Term | None:
    """The first term whose deadline has not passed on every reading. With no `period` there is only one term.

    Each end is counted from the first, so that one short month doesn't move all the later ends.
    """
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
