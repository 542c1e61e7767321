"""Ten times the pages, in each format: `python -m benchmarks.reading`.

A generated contract has, for each page, a heading, six numbered clauses and a table of five rows; its PDF also has a
running header and page numbers. For CSV and XLSX a page is 40 rows. Each file is read and cut into chunks with the
default embedder's tokenizer, at both sizes in turn, three times, and the least CPU time of each counts. The smaller
file is read ten times over for one timing, so that both timings last about as long.
"""

import argparse
import gc
import random
import textwrap
import time
from collections.abc import Iterator
from io import BytesIO

import docx
import pptx
from openpyxl import Workbook
from reportlab.pdfgen.canvas import Canvas

from dossier.retriever.models.embedder import Embedder
from dossier.retriever.models.settings import SearchSettings
from dossier.retriever.readers.chunker import Chunker
from dossier.retriever.readers.files import read_file
from dossier.retriever.readers.settings import IngestSettings
from dossier.retriever.readers.worker import GC_THRESHOLD

TARGET = 12
WORDS = "party shall notice within days fees services written the any agreement supplier customer of to and".split()  # noqa: SIM905
HEADER = ["Item", "Service", "Quantity", "Fee"]

Rows = list[list[str]]


def rows(page: int, count: int) -> Rows:
    return [[f"P{page}-{row}", "Managed hosting", str(row + 1), f"{page * 31 + row}.50"] for row in range(count)]


def contract(pages: int) -> Iterator[tuple[str, list[str], Rows]]:
    choose = random.Random(0).choices
    for page in range(1, pages + 1):
        number = page % 900 + 1
        clauses = [f"{number}.{n} The {' '.join(choose(WORDS, k=60))}." for n in range(1, 7)]
        yield f"{number}. Terms of Supply", clauses, [HEADER, *rows(page, 5)]


def as_text(pages: int) -> bytes:
    def table(cells: Rows) -> str:
        return "\n".join(f"| {' | '.join(row)} |" for row in (cells[0], ["---"] * len(HEADER), *cells[1:]))

    parts = ("\n\n".join([f"## {heading}", *clauses, table(cells)]) for heading, clauses, cells in contract(pages))
    return "\n\n".join(parts).encode()


def as_html(pages: int) -> bytes:
    return "".join(
        f"<h2>{heading}</h2><p>{'<p>'.join(clauses)}<table><tr><td>{'<tr><td>'.join(map('<td>'.join, cells))}</table>"
        for heading, clauses, cells in contract(pages)
    ).encode()


def as_mail(pages: int) -> bytes:
    return b"Subject: Terms\nContent-Type: text/html\n\n" + as_html(pages)


def as_csv(pages: int) -> bytes:
    return "\n".join(map(",".join, [HEADER, *(row for page in range(pages) for row in rows(page, 40))])).encode()


def as_xlsx(pages: int) -> bytes:
    book = Workbook()
    for line in as_csv(pages).decode().split("\n"):
        book.active.append(line.split(","))
    book.save(file := BytesIO())
    return file.getvalue()


def as_docx(pages: int) -> bytes:
    document = docx.Document()
    for heading, clauses, cells in contract(pages):
        document.add_heading(heading)
        for clause in clauses:
            document.add_paragraph(clause)
        table = document.add_table(0, len(HEADER))
        for row in cells:
            for cell, text in zip(table.add_row().cells, row, strict=True):
                cell.text = text
    document.save(file := BytesIO())
    return file.getvalue()


def as_pptx(pages: int) -> bytes:
    deck = pptx.Presentation()
    for heading, clauses, _ in contract(pages):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = heading, "\n".join(clauses)
    deck.save(file := BytesIO())
    return file.getvalue()


def as_pdf(pages: int) -> bytes:
    canvas = Canvas(file := BytesIO())
    for page, (heading, clauses, cells) in enumerate(contract(pages), 1):
        canvas.drawString(72, 810, "Supply Agreement")
        canvas.drawString(290, 30, f"Page {page}")
        lines = [heading, *(line for clause in clauses for line in ["", *textwrap.wrap(clause, 85)])]
        for index, line in enumerate(lines):
            canvas.drawString(72, 740 - 14 * index, line)
        canvas.grid(range(70, 551, 120), range(90, 199, 18))
        for index, row in enumerate(cells):
            for column, text in enumerate(row):
                canvas.drawString(75 + 120 * column, 185 - 18 * index, text)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


WRITERS = {
    "pdf": as_pdf,
    "docx": as_docx,
    "pptx": as_pptx,
    "xlsx": as_xlsx,
    "csv": as_csv,
    "html": as_html,
    "eml": as_mail,
    "md": as_text,
    "txt": as_text,
}


def main(pages: int, formats: list[str]) -> None:
    settings = IngestSettings()
    embedder = Embedder(SearchSettings())
    chunker = Chunker(embedder.tokenizer, embedder.window, settings)
    gc.set_threshold(GC_THRESHOLD)  # As in a reader's process.
    gc.freeze()  # Or full collections would walk the objects of torch, which a reader never loads.

    def seconds(data: bytes, suffix: str, repeats: int) -> float:
        start = time.process_time()
        for _ in range(repeats):
            chunker.split(read_file(data, f"contract.{suffix}", settings), "Supply Agreement")
        return (time.process_time() - start) / repeats

    print(f"{'format':8}{f'{pages} pages':>12}{f'{pages * 10} pages':>12}{'ratio':>8}{'target':>8}  verdict")
    for suffix in formats:
        files = WRITERS[suffix](pages), WRITERS[suffix](pages * 10)
        timings = [(seconds(files[0], suffix, 10), seconds(files[1], suffix, 1)) for _ in range(3)]
        small, large = map(min, zip(*timings, strict=True))
        verdict = "met" if large <= TARGET * small else "MISSED"
        print(f"{suffix:8}{small:11.3f}s{large:11.3f}s{large / small:8.1f}{f'<= {TARGET}':>8}  {verdict}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=50, help="of the smaller file")
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    arguments = parser.parse_args()
    main(arguments.pages, arguments.formats)
