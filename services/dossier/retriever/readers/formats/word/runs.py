"""The words of a paragraph, with tracked changes accepted and fields as they were last shown."""

import re
from dataclasses import dataclass, field

from dossier.retriever.readers.blocks import before_lowered, raised
from dossier.retriever.readers.formats.equations import linear
from dossier.retriever.readers.formats.ooxml import COMPATIBILITY, leave_out
from dossier.retriever.readers.formats.packages import Element
from dossier.retriever.readers.formats.symbols import in_font, is_symbol_font
from dossier.retriever.readers.formats.word.package import OFF, Styles, W, find, is_on, value
from dossier.retriever.readers.labels import numeral
from dossier.retriever.readers.tracked import CLOSE, DELETED, OPEN

_EQUATION = "{http://schemas.openxmlformats.org/officeDocument/2006/math}oMath"
_PROPERTIES = {W + name for name in ("pPr", "rPr", "sdtPr")}
INSERTIONS, DELETIONS = (f"{W}ins", f"{W}moveTo"), (f"{W}del", f"{W}moveFrom")
_LEFT_OUT = {f"{COMPATIBILITY}Fallback", f"{W}rt", *DELETIONS}
_PICTURES = {f"{W}drawing", f"{W}pict"}
_CHARACTERS = {f"{W}tab": " ", f"{W}ptab": " ", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
_NOTES = {f"{W}footnoteReference": "footnote", f"{W}endnoteReference": "endnote"}
_FRACTION_FIELD = re.compile(r"\\f ?\(([^(),;]*)[,;]([^(),;]*)\)", re.IGNORECASE)
_SYMBOL_FIELD = re.compile(r'(\d{1,5}) +\\f +(?:"([^"]*)"|(\S+))')


@dataclass
class Words:
    parts: list[str] = field(default_factory=list)
    bold: bool = True
    """All of them are."""
    raised: int = 0
    """How many parts there were after the last superscript."""
    notes: list[tuple[str, str, str]] = field(default_factory=list)
    """The kind, id and mark of each note referred to."""
    boxes: list[Element] = field(default_factory=list)
    pictures: list[Element] = field(default_factory=list)


class RunReader:
    """Reads paragraphs in order, since fields span them and notes are numbered through the document."""

    def __init__(self, styles: Styles) -> None:
        self._styles = styles
        self._fields: list[list[str] | None] = []
        """For each open field, the parts of its instruction while that is still being read."""
        self._notes = {"footnote": 0, "endnote": 0}

    def read(self, paragraph: Element, words: Words) -> None:
        self._read(paragraph, words, value(paragraph, "pPr/pStyle"), {})

    def _read(self, element: Element, words: Words, style: str | None, look: dict[str, str]) -> None:
        for child in element:
            tag = str(child.tag)
            if tag in _PROPERTIES:
                continue
            if tag == f"{W}r":
                self._read_run(child, words, style)
            elif tag in _LEFT_OUT:
                if tag in DELETIONS and "".join(child.itertext(f"{W}t", f"{W}delText", with_tail=False)).strip():
                    words.parts.append(DELETED)
                leave_out(child)
            elif tag in INSERTIONS:
                words.parts.append(OPEN)
                self._read(child, words, style, look)
                words.parts.append(CLOSE)
            elif tag == f"{W}fldChar":
                self._mark_field(child, words)
            elif len(child) == 0 and (instruction := next(filter(None, reversed(self._fields)), None)):
                instruction.append(child.text or "")
                leave_out(child)
            elif tag == f"{W}t":
                self._add_text(child, look, words)
            elif tag in _CHARACTERS:
                words.parts.append(_CHARACTERS[tag])
            elif tag == f"{W}sym":
                words.parts.append(in_font(chr(int(child.get(f"{W}char", "20"), 16)), child.get(f"{W}font")))
            elif tag == _EQUATION:
                words.parts.append(linear(child))
                leave_out(child)
            elif tag in _NOTES:
                self._add_note(_NOTES[tag], child, words)
            elif tag == f"{W}txbxContent":
                words.boxes.append(child)
            elif tag == f"{W}fldSimple" and len(child) == 0:
                words.parts.append(_drawn_by_field(child.get(f"{W}instr", "")))
            else:
                words.pictures += [child] * (tag in _PICTURES)
                self._read(child, words, style, look)

    def _read_run(self, run: Element, words: Words, style: str | None) -> None:
        """Unless it is hidden, or struck out by hand or by a comparison's style. A field's marks count even then."""
        look = self._styles.look(run, style)
        unseen = any(look.get(name) not in OFF for name in ("vanish", "strike", "dstrike"))
        if unseen and run.find(f"{W}fldChar") is None:
            leave_out(run)
        else:
            self._read(run, words, style, look)

    def _add_text(self, element: Element, look: dict[str, str], words: Words) -> None:
        text = element.text or ""
        if is_symbol_font(look.get("rFonts")):
            element.text = text = in_font(text, look["rFonts"])
        up = look.get("vertAlign") == "superscript"
        if up and 0 < words.raised == len(words.parts):  # Word cuts runs anywhere.
            text = words.parts.pop().removeprefix("^") + text
        elif look.get("vertAlign") == "subscript":
            before_lowered(words.parts)
        words.parts.append(raised(text) if up else text)
        words.raised = len(words.parts) if up else 0
        words.bold = words.bold and (not text.strip() or look.get("b") not in OFF)

    def _add_note(self, kind: str, reference: Element, words: Words) -> None:
        mark = ""  # A mark such as * is typed beside the reference and in the note, and takes no number.
        if reference.get(f"{W}customMarkFollows") in OFF:
            self._notes[kind] += 1
            mark = f"[{numeral(self._notes[kind], 'i' if kind == 'endnote' else '1')}]"
        words.parts.append(mark)
        words.notes.append((kind, reference.get(f"{W}id", ""), mark))

    def _mark_field(self, mark: Element, words: Words) -> None:
        kind = mark.get(f"{W}fldCharType")
        if kind == "begin":
            words.parts.append(_form_value(mark))
            self._fields.append([""])
        elif self._fields and kind == "separate":
            self._fields[-1] = None
        elif self._fields and (instruction := self._fields.pop()):
            words.parts.append(_drawn_by_field("".join(instruction)))


def _drawn_by_field(instruction: str) -> str:
    """What a field shows that has no stored result: an old equation, a sign, or a button's words."""
    name, _, rest = instruction.strip().partition(" ")
    match name.upper():
        case "EQ":
            return _FRACTION_FIELD.sub(r" \1/\2", rest)
        case "SYMBOL" if sign := _SYMBOL_FIELD.match(rest.strip()):
            return in_font(chr(int(sign[1])), sign[2] or sign[3])
        case "MACROBUTTON":
            return rest.strip().partition(" ")[2]
    return ""


def _form_value(mark: Element) -> str:
    """What a form's check box or drop-down list shows, which is not stored as text."""
    if (box := find(mark, "ffData/checkBox")) is not None:
        return "☒" if is_on(box, "default" if find(box, "checked") is None else "checked") else "☐"
    if (choices := find(mark, "ffData/ddList")) is not None:
        entries = choices.findall(f"{W}listEntry")[int(value(choices, "result") or 0) :]
        return entries[0].get(f"{W}val", "") if entries else ""
    return ""
