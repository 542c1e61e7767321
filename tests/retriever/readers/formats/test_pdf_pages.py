"""What belongs to the pages of a PDF and not to its text: their numbers, headers, footers and breaks."""

import pytest
from reportlab.platypus import Table

from tests.retriever.readers.samples import column, paragraphs, pdf, read

OPENING = "The Supplier shall at its own cost and for the whole of the term keep"
ENDING = "spare motors at the site."
RULED = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
HEADER = ["Service", "Target", "Credit"]


def words(reading):
    return " ".join(reading.text.split())


@pytest.mark.parametrize(
    "form", ["{}", "- {} -", "({})", "[{}]", "{}.", "A-{}", "C-1-{}", "{} of 9", "{}/9", "Page -{}-", "Seite {} von 9"]
)
@pytest.mark.parametrize(("left", "top"), [(300, 330), (520, 660), (72, 500)])
def test_a_page_number_above_the_margin_is_left_out(form, left, top):
    first = [*column(OPENING, top=top - 30), (left, top, form.format(3))]
    second = [*column(ENDING), (left, 150, form.format(4))]
    assert paragraphs(read(pdf(first, second), "a.pdf")) == [f"{OPENING} {ENDING}"]


@pytest.mark.parametrize("numbers", [("3", "4"), ("ii", "iii"), ("- 17 -", "- 18 -")])
@pytest.mark.parametrize("left", [72, 300])
def test_the_numbers_of_a_filings_own_pages_are_left_out_in_mid_page(numbers, left):
    pages = [[*column(OPENING, top=300), (left, 330, number), *column(ENDING, top=360)] for number in numbers]
    assert words(read(pdf(*pages), "a.pdf")) == f"{OPENING} {ENDING} {OPENING} {ENDING}"


def test_a_single_page_number_between_dashes_is_left_out_anywhere():
    assert words(read(pdf(column("One.\n\n– 27 –\n\nTwo.")), "a.pdf")) == "One. Two."


def test_a_single_page_number_that_cuts_a_sentence_is_left_out():
    assert words(read(pdf([*column(OPENING), (300, 150, "3")], column(ENDING)), "a.pdf")) == f"{OPENING} {ENDING}"


@pytest.mark.parametrize(
    ("footer", "kept"),
    [("Exhibit C-1 - Page {}", "Exhibit C-1"), ("Supply Agreement {}", "Supply Agreement"), ("{} | Acme", "Acme")],
)
def test_a_numbered_footer_under_a_short_page_is_kept_once(footer, kept):
    pages = [[*column(text), (260, 160, footer.format(n), 9)] for n, text in enumerate([OPENING, ENDING], 1)]
    assert paragraphs(read(pdf(*pages), "a.pdf")) == [f"{OPENING} {ENDING}", kept]


@pytest.mark.parametrize(
    "pages",
    [
        [[*column("The number of motors is:"), (300, 150, "1")], column("They are kept at the site.")],
        [[*column("Motors in stock"), (300, 150, "250")], [*column("Pumps in stock"), (300, 150, "40")]],
        [[*column(OPENING), (300, 145, "500"), *column(ENDING, top=170)]],
        [column(f"{OPENING}\n1"), column(f"{OPENING}\n2")],
        [[*column("Stock."), (72, 160, f"Motors held: {n}")] for n in (1, 2)],
        [[*column("Stock."), (300, 160, str(n), 18), *column("Terms.", top=190)] for n in (1, 2)],
        [[each for n in (1, 2, 3) for each in ((72, 60 + 60 * n, str(n)), (72, 85 + 60 * n, "A step."))]],
    ],
    ids=["after a colon", "not counting", "amid a sentence", "wrapped", "labelled", "chapters", "steps"],
)
def test_a_real_figure_on_a_line_of_its_own_stays(pages):
    assert words(read(pdf(*pages), "a.pdf")) == " ".join(text for page in pages for _, _, text, *_ in page)


@pytest.mark.parametrize("heading", ["Band - {}", "Tier | {}", "Schedule {}", "{} | Pay"])
@pytest.mark.parametrize(("left", "size"), [(72, 11), (72, 15), (280, 11)])
def test_a_numbered_heading_at_the_top_of_each_page_stays(heading, left, size):
    pages = [[(left, 50, heading.format(n), size), *column(f"The pay is ${n}00.")] for n in (1, 2, 3)]
    assert f"{heading.format(2)} The pay is $200." in words(read(pdf(*pages), "a.pdf"))


@pytest.mark.parametrize(("header", "size"), [("Handbook - {}", 11), ("Handbook {}", 9), ("Handbook, page {}", 14)])
def test_a_numbered_header_amid_a_sentence_is_none(header, size):
    pages = [[(72, 50, header.format(n), size), *column(text)] for n, text in enumerate([OPENING, ENDING], 1)]
    assert paragraphs(read(pdf(*pages), "a.pdf"))[0] == f"{OPENING} {ENDING}"


def tables_over_two_pages(first, second):
    def part(rows):
        def draw(canvas):
            table = Table(rows, [130, 200, 60], style=RULED)
            table.wrap(400, 400)
            table.drawOn(canvas, 72, 400)

        return draw

    return read(pdf(part(first), part(second)), "a.pdf").tables


@pytest.mark.parametrize("repeated", [[], [HEADER]], ids=["header once", "header repeated"])
@pytest.mark.parametrize(
    ("head", "tail"),
    [
        (["Restoring backups", "Within 4 hours, unless", "5%"], ["held off site", "data exceeds 2 TB", ""]),
        (["Visits by the", "Within 4 hours or", "5%"], ["Field Team", "24 hours at weekends", ""]),
        (["Visits", "Within 4 hours of a call from the", "5%"], ["", "Service Desk", ""]),
        (["Visits", "Within 4 hours.", "5%"], ["", "Weekends do not count.", ""]),
        (["Restoring backups", "Within 4 hours", "5%"], ["held off site", "", ""]),
    ],
)
@pytest.mark.parametrize("rest", [[], [["Patching", "Weekly", "3%"]]], ids=["last row", "more rows"])
def test_a_row_that_a_page_break_cuts_is_one_row(head, tail, repeated, rest):
    [table] = tables_over_two_pages([HEADER, ["Email", "One day", "1%"], head], [*repeated, tail, *rest])
    assert table.rows[1:] == [[f"{one} {other}".strip() for one, other in zip(head, tail, strict=True)], *rest]


@pytest.mark.parametrize(
    "row",
    [
        ["Reports", "Monthly", ""],
        ["Reports", "on request", ""],
        ["Other services", "", ""],
        ["eMail", "as agreed", "2%"],
        ["", "Two days", "2%"],
    ],
)
def test_a_row_that_opens_a_page_stays_a_row(row):
    rows = [["Email", "One day", "1%"], row, ["Patching", "Weekly", "3%"]]
    [table] = tables_over_two_pages([HEADER, rows[0]], [HEADER, *rows[1:]])
    assert table.rows == rows
