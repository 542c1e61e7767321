"""Each redline is written once, with `[inserted]` and `{deleted}` words, and read from every format."""

import re

import pytest

from tests.retriever.readers.samples import codes, docx, p, read, run, table, zipped


def pieces(redline, plain, inserted, deleted):
    forms = {"[": inserted, "{": deleted}
    parts = filter(None, re.split(r"(\[.*?\]|\{.*?\})", redline))
    return "".join(forms[part[0]](part[1:-1]) if part[0] in forms else plain(part) for part in parts)


def word_paragraph(redline):
    deleted = "<w:del><w:r><w:delText>{}</w:delText></w:r></w:del>".format
    return p(pieces(redline, run, lambda text: f"<w:ins>{run(text)}</w:ins>", deleted))


def as_rtf(redline):
    return r"{\rtf1\ansi " + pieces(redline, str, r"{{\revised {}}}".format, r"{{\deleted {}}}".format) + r"\par}"


def as_odt(redline):
    inserted = '<text:change-start text:change-id="i"/>{}<text:change-end text:change-id="i"/>'.format
    body = pieces(redline, str, inserted, lambda _: '<text:change text:change-id="d"/>')
    region = '<text:changed-region text:id="{0[0]}"><text:{0}/></text:changed-region>'.format
    names = (f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "text"))
    content = (
        f"<office:document-content {' '.join(names)}><office:body><office:text><text:tracked-changes>"
        f"{region('insertion')}{region('deletion')}</text:tracked-changes><text:p>{body}</text:p>"
        "</office:text></office:body></office:document-content>"
    )
    return zipped({"mimetype": "application/vnd.oasis.opendocument.text", "content.xml": content})


WRITERS = {"docx": lambda redline: docx(word_paragraph(redline)), "rtf": as_rtf, "odt": as_odt}


def pending(reading):
    return [reading.text[start:end] for start, end in reading.pending]


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("redline", "words"),
    [
        ("Pay in {30}[60] days, or 60 in May.", ["60"]),
        ("The cap is $[2]50,000{0} a year.", ["$250,000"]),
        ("Ash may {not }assign it.", ["may", "assign"]),
        ("The fee is $5. {It rises yearly. }Tax is extra.", []),
        ("The fee is $5.[ It rises yearly.] Tax is extra.", ["It", "rises", "yearly."]),
        ("Ash[ Holdings ]Ltd pays.", ["Holdings"]),
    ],
)
def test_only_the_words_that_rest_on_a_change_are_pending(suffix, redline, words):
    reading = read(WRITERS[suffix](redline), f"a.{suffix}")
    assert reading.text == re.sub(r"\{.*?\}|[][]", "", redline)
    assert (pending(reading), codes(reading)) == (words, ["tracked_changes"])


def test_a_changed_cell_and_an_inserted_row_are_pending():
    rows = table(["Plan", "Fee"], ["Gold", word_paragraph("{8}[9]")], ["Iron", "9"], ["Tin", "4"])
    head, _, last = rows.rpartition("<w:tr>")
    reading = read(docx(f"{head}<w:tr><w:trPr><w:ins/></w:trPr>{last}"), "a.docx")
    [found] = reading.tables
    assert (found.header, found.rows) == (["Plan", "Fee"], [["Gold", "9"], ["Iron", "9"], ["Tin", "4"]])
    cells = [found.cells[0][1], *found.cells[2]]
    assert list(reading.pending) == [(cell.start, cell.end) for cell in cells]


def test_a_change_of_format_is_no_change_of_words():
    reading = read(docx(p(run("Net 30.", "<w:b/><w:rPrChange><w:rPr/></w:rPrChange>"))), "a.docx")
    assert (reading.pending, reading.warnings) == ((), ())
