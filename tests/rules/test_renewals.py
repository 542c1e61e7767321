"""`renews_on` and `notice_by` against a calendar that is walked a day at a time."""

import random
from datetime import date, timedelta
from itertools import count, groupby

import pytest

from dossier.api.extract import Cell, ExtractField
from dossier.rules import Playbook

DAYS = [date(2090, 1, 1) + timedelta(each) for each in range(30 * 365)]
"""With the year 2100, which is no leap year."""
MONTHS = [list(days) for _, days in groupby(DAYS, key=lambda day: day.month)]
MONTH_OF = {day: place for place, days in enumerate(MONTHS) for day in days}
PLAYBOOK = Playbook(
    [
        ExtractField(name="end", type="date"),
        ExtractField(name="period", type="duration"),
        ExtractField(name="notice", type="duration"),
        ExtractField(name="renewal", type="date", formula="renews_on(end, period)"),
        ExtractField(name="deadline", type="date", formula="notice_by(end, period, notice)"),
    ]
)


def worked_out(end, period, notice, today):
    values = {"end": str(end), "period": period, "notice": notice}
    row = PLAYBOOK.apply({name: Cell(status="found", value=value) for name, value in values.items()}, today)
    assert row.cells["deadline"].working
    return date.fromisoformat(row.value("renewal")), date.fromisoformat(row.value("deadline"))


def moved(day, number, unit):
    if unit in "DW":
        return DAYS[(day - DAYS[0]).days + number * (7 if unit == "W" else 1)]
    return MONTHS[MONTH_OF[day] + number * (12 if unit == "Y" else 1)][: day.day][-1]


def business_days_before(day, number, holidays):
    while number:
        day -= timedelta(1)
        number -= day.weekday() < 5 and day not in holidays
    return day


def some_end(rng):
    """Mostly at a month's end, and often that of February."""
    month = MONTHS[rng.randrange(24, 132) if rng.random() < 0.6 else 12 * rng.randrange(2, 11) + 1]
    return rng.choice(month[-4:] if rng.random() < 0.8 else month)


@pytest.mark.parametrize("seed", range(4))
def test_they_agree_with_the_calendar_at_month_ends_and_in_leap_years(seed):
    rng = random.Random(seed)
    for _ in range(400):
        end = some_end(rng)
        length, unit = rng.choice([(1, "M"), (3, "M"), (6, "M"), (18, "M"), (1, "Y"), (4, "Y"), (30, "D"), (1, "W")])
        notice = rng.choice([(0, "D"), (30, "D"), (90, "D"), (2, "W"), (1, "M"), (3, "M"), (1, "Y")])
        today = end + timedelta(rng.randrange(-400, 3_000))
        if rng.random() < 0.5:
            # On a deadline, or a day to either side.
            today = moved(moved(end, length * rng.randrange(3), unit), -notice[0], notice[1])
            today += timedelta(rng.randrange(-1, 2))

        renewal = next(day for times in count() if (day := moved(end, length * times, unit)) >= today)
        deadlines = (moved(moved(end, length * times, unit), -notice[0], notice[1]) for times in count())
        deadline = next(day for day in deadlines if day >= today)
        assert worked_out(end, f"P{length}{unit}", "P{}{}".format(*notice), today) == (renewal, deadline)


def test_a_deadline_in_business_days_is_never_too_late_nor_far_too_early():
    rng = random.Random(0)
    for _ in range(400):
        end, number = some_end(rng), rng.randrange(1, 130)
        holidays = {end - timedelta(rng.randrange(1, 2 * number + 9)) for _ in range(5 + number // 15)}
        _, deadline = worked_out(end, "P1Y", f"{number} business days", end - timedelta(300))
        assert deadline <= business_days_before(end, number, holidays)
        assert deadline >= business_days_before(end, number, ()) - timedelta(12 + number // 10)


@pytest.mark.parametrize(
    ("end", "period", "today", "renewal"),
    [
        ("2025-01-31", "P1M", "2025-03-01", "2025-03-31"),
        ("2024-02-29", "P1Y", "2025-01-01", "2025-02-28"),
        ("2024-02-29", "P1Y", "2028-01-01", "2028-02-29"),
        ("0001-01-31", "P1M", "9000-12-01", "9000-12-31"),
    ],
)
def test_a_short_month_does_not_move_later_renewals(end, period, today, renewal):
    assert worked_out(end, period, "P0D", date.fromisoformat(today))[0] == date.fromisoformat(renewal)
