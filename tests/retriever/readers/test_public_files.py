"""Each file of three folders in DOSSIER_TEST_DATA meets its entry in the folder's expected.json.

The entries about searching and about amounts are met in test_hybrid.py and test_typed.py; here their files are read.
"""

import json
import os
import re
from pathlib import Path

import pytest

from tests.retriever.readers.samples import codes, read

PRESENT = ("contains", "must_contain", "attachment_contains", "attachment_must_contain", "ocr_must_contain")
ABSENT = ("lacks", "must_not_contain")


def entries():
    data = os.environ.get("DOSSIER_TEST_DATA")
    for folder in ("files", "misreads", "scans-and-legacy") if data else ():
        listed = json.loads(Path(data, folder, "expected.json").read_text())
        for entry in listed["files"] if isinstance(listed, dict) else listed:
            yield pytest.param(Path(data, folder, entry["file"]), entry, id=f"{folder}/{entry['file']}")


@pytest.mark.parametrize(("path", "expected"), list(entries()))
def test_a_file_meets_what_is_expected_of_it(path, expected):
    reading = read(path.read_bytes(), path.name)
    text = " ".join(reading.text.split())

    assert [words for kind in PRESENT for words in expected.get(kind, []) if words not in text] == []
    assert [words for kind in ABSENT for words in expected.get(kind, []) if words in text] == []
    for row in expected.get("rows", []):
        assert re.search(".*".join(map(re.escape, row)), reading.text)
        assert any(set(row) <= set(cells) for table in reading.tables for cells in table.rows)
    for clause in expected.get("numbering", []):
        assert re.search(rf"{re.escape(clause['label'])}\.? {re.escape(clause['text'])}", text)
    if header := expected.get("running_header"):
        assert header in reading.text.split("\n\n")
    for cell in (cell for table in reading.tables for row in table.cells for cell in row):
        assert reading.text[cell.start : cell.end] == cell.text
    if path.name.startswith("scan"):
        assert reading.ocr_pages == (1,) or "unreadable_page" in codes(reading)
    elif path.parent.name == "misreads" and "repository" not in expected:
        assert codes(reading) == []
