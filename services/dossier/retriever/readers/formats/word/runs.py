"""The words of a paragraph, with tracked changes accepted and fields as they were last shown."""

import re
from dataclasses import dataclass, field

from dossier.retriever.readers.blocks import raised
from dossier.retriever.readers.formats.word.numbering import written
from dossier.retriever.readers.formats.word.package import COMPATIBILITY, OFF, Element, Styles, W, find, is_on, value

_MATH_TEXT = "{http://schemas.openxmlformats.org/officeDocument/2006/math}t"
_SKIPPED = {f"{COMPATIBILITY}Fallback", *(W + name for name in ("del", "moveFrom", "pPr", "rPr", "sdtPr", "rt"))}
_CHARACTERS = {f"{W}tab": " ", f"{W}ptab": " ", f"{W}br": "\n", f"{W}cr": "\n", f"{W}noBreakHyphen": "-"}
_NOTES = {f"{W}footnoteReference": "footnote", f"{W}endnoteReference": "endnote"}
_SYMBOL_CODE = re.compile("[\uf020-\uf0ff]")
_SYMBOLS = {
    "Wingdings": {0xFC: "✓", 0xFB: "✗", 0xFE: "☒", 0xFD: "☒", 0x78: "☒", 0xA8: "☐", 0x6F: "☐"},
    "Symbol": {0xA3: "≤", 0xB3: "≥", 0xB1: "±", 0xB0: "°", 0xB4: "×", 0x2D: "-", 0x6D: "µ", 0xB9: "≠"}
    | {ord(sign): sign for sign in "%+<=>"},
}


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


class RunReader:
    """Reads paragraphs in order, since fields span them and notes are numbered through the document."""

    def __init__(self, styles: Styles) -> None:
        self._styles = styles
        self._fields: list[bool] = []
        """For each open field, whether its instruction is still being read."""
        self._notes = {"footnote": 0, "endnote": 0}

    def read(self, element: Element, words: Words) -> Words:
        for child in element:
            tag = str(child.tag)
            if tag in _SKIPPED or (tag == f"{W}r" and self._is_unseen(child)):
                continue
            if tag == f"{W}fldChar":
                self._mark_field(child, words)
            elif any(self._fields) and len(child) == 0:
                continue
            elif tag in (f"{W}t", _MATH_TEXT):
                self._add_text(child.text or "", element, words)
            elif tag in _CHARACTERS:
                words.parts.append(_CHARACTERS[tag])
            elif tag == f"{W}sym":
                symbols = _SYMBOLS.get(child.get(f"{W}font", ""), {})
                words.parts.append(symbols.get(int(child.get(f"{W}char", "0"), 16) & 0xFF, ""))
            elif tag in _NOTES:
                self._add_note(_NOTES[tag], child, words)
            elif tag == f"{W}txbxContent":
                words.boxes.append(child)
            else:
                self.read(child, words)
        return words

    def _is_unseen(self, run: Element) -> bool:
        """Hidden, or struck out by hand or by a comparison program's style. A field's marks count even then."""
        unseen = any(self._styles.of_run(run, name) not in OFF for name in ("vanish", "strike", "dstrike"))
        return unseen and run.find(f"{W}fldChar") is None

    def _add_text(self, text: str, run: Element, words: Words) -> None:
        if _SYMBOL_CODE.search(text) and (fonts := find(run, "rPr/rFonts")) is not None:
            symbols = _SYMBOLS.get(fonts.get(f"{W}ascii", ""), {})
            text = _SYMBOL_CODE.sub(lambda code: symbols.get(ord(code[0]) & 0xFF, code[0]), text)
        up = self._styles.of_run(run, "vertAlign") == "superscript"
        if up and 0 < words.raised == len(words.parts):  # Word cuts runs anywhere.
            text = words.parts.pop().removeprefix("^") + text
        words.parts.append(raised(text) if up else text)
        words.raised = len(words.parts) if up else 0
        words.bold = words.bold and (not text.strip() or is_on(run, "rPr/b"))

    def _add_note(self, kind: str, reference: Element, words: Words) -> None:
        mark = ""  # A mark such as * is typed beside the reference and in the note, and takes no number.
        if reference.get(f"{W}customMarkFollows") in OFF:
            self._notes[kind] += 1
            mark = f"[{written(self._notes[kind], 'lowerRoman' if kind == 'endnote' else None)}]"
        words.parts.append(mark)
        words.notes.append((kind, reference.get(f"{W}id", ""), mark))

    def _mark_field(self, mark: Element, words: Words) -> None:
        kind = mark.get(f"{W}fldCharType")
        if kind == "begin":
            words.parts.append(_form_value(mark))
            self._fields.append(True)
        elif self._fields:
            self._fields[-1:] = [False] if kind == "separate" else []


def _form_value(mark: Element) -> str:
    """What a form's check box or drop-down list shows, which is not stored as text."""
    if (box := find(mark, "ffData/checkBox")) is not None:
        return "☒" if is_on(box, "default" if find(box, "checked") is None else "checked") else "☐"
    if (choices := find(mark, "ffData/ddList")) is not None:
        entries = choices.findall(f"{W}listEntry")[int(value(choices, "result") or 0) :]
        return entries[0].get(f"{W}val", "") if entries else ""
    return ""
