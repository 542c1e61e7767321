"""Each table is written once, and read from every format. `<` is merged with the cell to its left, and `^` above."""

import csv
from io import StringIO

import docx
import pytest
from openpyxl import Workbook
from pptx import Presentation

from tests.retriever.readers.samples import read, saved


def cells(text):
    return [[cell.strip() for cell in line.split("|")] for line in text.split("/")]


def spans(rows):
    """The row, column, height, width and text of each cell."""
    for top, row in enumerate(rows):
        for left, text in enumerate(row):
            if text not in ("<", "^"):
                width = next(n for n in range(1, 99) if row[left + n : left + n + 1] != ["<"])
                height = next(n for n in range(1, 99) if top + n == len(rows) or rows[top + n][left] != "^")
                yield top, left, height, width, text


def as_csv(rows):
    csv.writer(file := StringIO()).writerows([["" if cell in "<^" else cell for cell in row] for row in rows])
    return file.getvalue()


def as_html(rows):
    lines = ["<tr>"] * len(rows)
    for top, _, height, width, text in spans(rows):
        lines[top] += f"<td rowspan={height} colspan={width}>{text or '&nbsp;'}</td>"
    return f"<table>{''.join(lines)}</table>"


def as_xlsx(rows):
    book = Workbook()
    for top, left, height, width, text in spans(rows):
        book.active.cell(top + 2, left + 2, text or None)
        book.active.merge_cells(None, top + 2, left + 2, top + height + 1, left + width + 1)
    return saved(book)


def filled(table, rows):
    for top, left, height, width, text in spans(rows):
        if height * width > 1:
            table.cell(top, left).merge(table.cell(top + height - 1, left + width - 1))
        table.cell(top, left).text = text


def as_docx(rows):
    filled((document := docx.Document()).add_table(len(rows), len(rows[0])), rows)
    return saved(document)


def as_pptx(rows):
    shapes = (deck := Presentation()).slides.add_slide(deck.slide_layouts[6]).shapes
    filled(shapes.add_table(len(rows), len(rows[0]), 0, 0, 9000, 9000).table, rows)
    return saved(deck)


WRITERS = {"csv": as_csv, "html": as_html, "xlsx": as_xlsx, "docx": as_docx, "pptx": as_pptx}
TABLES = {
    "tall corner": (
        "Plan|EU|<|US|< / ^|Net|Gross|Net|Gross / A|1|2|3|4",
        "Plan|EU Net|EU Gross|US Net|US Gross / A|1|2|3|4",
    ),
    "one group": ("Plan|Fee|<|<|< / ^|Q1|Q2|Q3|Q4 / A|1|2|3|4", "Plan|Fee Q1|Fee Q2|Fee Q3|Fee Q4 / A|1|2|3|4"),
    "two corners": ("No|Role|May|< / ^|^|Sign|Pay / a|CEO|Yes|No", "No|Role|May Sign|May Pay / a|CEO|Yes|No"),
    "named twice": ("Plan|EU|< / Name|Net|Gross / A|1|2", "Plan Name|EU Net|EU Gross / A|1|2"),
    "repeated names": ("Plan|EU|EU / |Net|Gross / A|1|2", "Plan|EU Net|EU Gross / A|1|2"),
    "titled": ("Prices|<|< / Plan|EU|< / ^|2025|2026 / A|1|2", "Plan|EU 2025|EU 2026 / A|1|2"),
    "three rows": (
        "Plan|EU|<|<|< / ^|Net|<|Gross|< / ^|Q1|Q2|Q1|Q2 / A|1|2|3|4",
        "Plan|EU Net Q1|EU Net Q2|EU Gross Q1|EU Gross Q2 / A|1|2|3|4",
    ),
    "words under a group": ("Item|Cover|< / SSO|Yes|No / Backup|Yes|Yes", "Item|Cover| / SSO|Yes|No / Backup|Yes|Yes"),
    "side by side": ("Role|Rate||City|Cap / Clerk|5||Rome|7", "Role|Rate / Clerk|5", "City|Cap / Rome|7"),
    "of two heights": (
        "Seats|Off||Years|Rise / 10|5%||1|2% / |||2|3%",
        "Seats|Off / 10|5%",
        "Years|Rise / 1|2% / 2|3%",
    ),
    "steps": ("Role|Rate||Years|Days / A|5||1|20 / B|6||5|25", "Role|Rate / A|5 / B|6", "Years|Days / 1|20 / 5|25"),
    "a total": ("Name|Team||Q1|Q2 / Ann|HR||1|2 / Total|||1|2", "Name|Team|Q1|Q2 / Ann|HR|1|2 / Total||1|2"),
    "signs and words": ("Tier|Cap|<|Off|< / A|$|2 million|up to 5|%", "Tier|Cap|Off / A|$2 million|up to 5%"),
    "three abreast": ("A|B|||C|D||E|F / a|1|||c|2||e|3", "A|B / a|1", "C|D / c|2", "E|F / e|3"),
    "a spacer": ("Line|Q1|Q2||Q3|Q4 / Rent|1|2||3|4 / Tax|5|6||7|8", "Line|Q1|Q2|Q3|Q4 / Rent|1|2|3|4 / Tax|5|6|7|8"),
    "spacers": ("Name||Age||Post / Ann||40||CEO", "Name|Age|Post / Ann|40|CEO"),
    "accounts": (
        "Line|2025|<|<||2024|<|< / Sales|$|1,200|||$|(30|) / Tax||(5|)||4|<| / Margin||4.5|%|||—|",
        "Line|2025|2024 / Sales|$1,200|$(30) / Tax|(5)|4 / Margin|4.5%|—",
    ),
    "signs behind": ("Plan|Fee|<|Cap|< / A|1.200|€|30|€", "Plan|Fee|Cap / A|1.200 €|30 €"),
    "after a count": ("Qty|Fee|<|Off|< / 5|USD|30|2|%", "Qty|Fee|Off / 5|USD 30|2%"),
    "a column of units": ("Goal|Level|Unit / Up|99|% / Lag|20|ms", "Goal|Level|Unit / Up|99|% / Lag|20|ms"),
}


def tables(written, suffix):
    return [[table.header, *table.rows] for table in read(WRITERS[suffix](cells(written)), f"a.{suffix}").tables]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_the_same_in_every_format(name, suffix):
    written, *expected = TABLES[name]
    assert tables(written, suffix) == list(map(cells, expected))


@pytest.mark.parametrize("suffix", ["html", "xlsx", "docx", "pptx"])
def test_a_group_covers_only_the_columns_that_it_is_merged_over(suffix):
    [(header, _)] = tables("Plan|Seats|<| / ^|1-10|11-50|Total / A|1|2|3", suffix)
    assert header == ["Plan", "Seats 1-10", "Seats 11-50", "Total"]


def test_tables_stand_below_each_other_beside_a_long_one():
    written = "A|B||C|D / a|1||c|2 / |||d|3 / E|F||e|4 / e|5||f|6"
    assert [table[0] for table in tables(written, "xlsx")] == [["A", "B"], ["E", "F"], ["C", "D"]]
