"""One field's dates as an iCalendar file (RFC 5545), with an all-day event for each row."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import IO
from uuid import NAMESPACE_URL, uuid5

import icalendar

from dossier.answerer.sheets.lines import cell_remarks, label, row_remarks
from dossier.api.extract import ExtractField
from dossier.api.reviews import Review, ReviewCell, ReviewRow
from dossier.values.written import doubt_in, whole_date

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029]")
_NAMED_ROWS = 20


class Calendar:
    def __init__(self, file: IO[bytes], review: Review, field: ExtractField, about: Sequence[str]) -> None:
        self._file, self._review, self._field, self._about = file, review, field, about
        self._calendar = icalendar.Calendar()
        self._now = datetime.now(UTC)
        self._undated: list[str] = []

    def add(self, rows: Iterable[ReviewRow]) -> None:
        for row in rows:
            cell = row.cells.get(self._field.name)
            if cell and (day := _day(cell)):
                self._calendar.add_component(self._event(row, cell, day))
            elif cell is None or cell.status != "absent" or doubt_in(cell):
                self._undated.append(row.key)

    def close(self) -> None:
        about = list(self._about)
        if undated := self._undated:
            names = ", ".join(undated[:_NAMED_ROWS]) + (" and others" if len(undated) > _NAMED_ROWS else "")
            about.append(f"Rows with no event, because their date is not known: {len(undated):,} ({names}).")
        name, description = _text(f"{self._review.name}: {label(self._field)}"), _text("\n".join(about))
        self._calendar.add("version", "2.0")
        self._calendar.add("prodid", "-//Dossier//Reviews//EN")
        # RFC 7986's names, and the older ones that most calendars go by.
        for key, text in (
            ("name", name),
            ("x-wr-calname", name),
            ("description", description),
            ("x-wr-caldesc", description),
        ):
            self._calendar.add(key, text)
        self._file.write(self._calendar.to_ical())

    def _event(self, row: ReviewRow, cell: ReviewCell, day: date) -> icalendar.Event:
        review, field = self._review, self._field
        doubt = "the earliest of several dates" if cell.value is None else doubt_in(cell)
        doubts = ", ".join(filter(None, (doubt, "may be out of date" if row.outdated else "")))
        lines = [
            f"Document: {row.key}",
            *cell_remarks(field, cell),
            *row_remarks([field], row),
            *(f'"{each.quote}" ({each.document_id})' for each in cell.citations),
            f"From {self._about[0]}",
        ]
        event = icalendar.Event()
        # The same for each export, with a later sequence, so that a calendar moves the event and doesn't add another.
        event.add("uid", str(uuid5(NAMESPACE_URL, json.dumps([review.id, row.key, field.name]))))
        event.add("sequence", row.revision + max((self._now - review.created_at).days, 0))
        event.add("dtstamp", self._now)
        event.add("dtstart", day)
        event.add("duration", timedelta(days=1))
        event.add("summary", _text(f"{label(field)}: {row.title or row.key}" + (f" ({doubts})" if doubts else "")))
        event.add("description", _text("\n".join(lines)))
        event.add("status", "TENTATIVE" if doubts else "CONFIRMED")
        event.add("transp", "TRANSPARENT")
        return event


def _day(cell: ReviewCell) -> date | None:
    """Of dates in conflict the earliest, since a reminder may come early but not late."""
    return min(filter(None, map(whole_date, (cell.value, *cell.candidates))), default=None)


def _text(text: str) -> icalendar.vText:
    """The format has no way to write a control character."""
    return icalendar.vText(_CONTROLS.sub(" ", text))
