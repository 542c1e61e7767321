"""What is painted on a page, and which of its text shows. A letter shows if the page looks different without it."""

import re
from collections.abc import Iterable
from ctypes import c_float, c_int, c_uint
from typing import Any

import numpy as np
import pypdfium2.raw as pdfium
from liteparse.types import ParsedPage
from PIL import ImageChops
from pypdfium2 import PdfImage, PdfMatrix, PdfObject

from dossier.retriever.readers.formats.pdf.letters import Box, Letters, activate, annotations

THICKEST_RULE = 3
_TINY = 2.5
"""In points. The second is the height of a line that nobody can read."""
_CONTRAST = 20
"""The least difference between two colours that shows, out of 255."""
_PIXELS = 1600
_HIDDEN_LAYER = re.compile(rb"/OFF\s*\[\s*\d")
_PAPER = 255, 255, 255
_COVERS = "square", "circle", "polygon", "ink", "highlight", "freetext", "stamp", "redact"
_ICONS = pdfium.FPDF_ANNOT_TEXT, pdfium.FPDF_ANNOT_FILEATTACHMENT
"""What a viewer offers to hide words with, and what hides them only by chance."""
_UNPAINTED = pdfium.FPDF_TEXTRENDERMODE_INVISIBLE, pdfium.FPDF_TEXTRENDERMODE_CLIP


class Eraser:
    """Takes a document's pages in order. An area that hid nothing on one, such as a watermark, is not tried again."""

    def __init__(self, data: bytes) -> None:
        self._clear: set[Box] = set()
        self._layered = bool(_HIDDEN_LAYER.search(data))

    def erase_unseen(self, parsed: ParsedPage, painted: "Painted") -> None:
        letters, side = painted.letters, max(parsed.width, parsed.height)
        least, scale = _TINY * min(side / 792, 1), _PIXELS / side
        tiny = any(word.height < least for item in parsed.text_items for word in item.words)
        notes = any(note.subtype in _COVERS for note in parsed.annotations or ())
        if not (suspects := painted.suspects(self._clear, least * tiny, all_painted=notes or self._layered)):
            return
        for note in annotations(letters.page):
            if pdfium.FPDFAnnot_GetSubtype(note) in _ICONS:
                pdfium.FPDFAnnot_SetFlags(note, pdfium.FPDF_ANNOT_FLAG_HIDDEN)
        shown = letters.picture(scale, grey=False)
        activate(suspects, False)
        change = np.asarray(ImageChops.difference(shown, letters.picture(scale, grey=False)))
        activate(suspects, True)

        def is_unseen(index: int) -> bool:
            """The change must span half of the letter both ways, since the tail of a `g` may stick out of a box."""
            box, outline = letters.box(index), letters.outline(index)
            left, top, right, bottom = (max(int(edge * scale), 0) for edge in outline)
            rows, columns, _ = (change[top : bottom + 1, left : right + 1] >= _CONTRAST).nonzero()
            drawn = rows.size and 2 * np.ptp(rows) + 2 >= bottom - top and 2 * np.ptp(columns) + 2 >= right - left
            # It has no outline where its font is neither in the file nor on this machine.
            return max(box.height, box.right - box.left) < least or (not drawn and outline.area > 0)

        letters.erase(suspects, is_unseen)
        self._clear.update(() if letters.erased else (area for area, _, _ in painted.areas))


class Painted:
    """PDFium is called directly, since a page may hold thousands of objects and pypdfium2 would wrap each."""

    def __init__(self, letters: Letters) -> None:
        self.letters, page = letters, letters.page.raw
        self._sides, self._channels = [c_float() for _ in range(4)], [c_uint() for _ in range(4)]
        self._texts: list[tuple[Any, PdfMatrix | None, int]] = []
        self.areas: list[tuple[Box, int, tuple[int, ...]]] = []
        """Each with the number of texts that were painted before it, and its colour. A picture counts as paper."""
        self.pictures: dict[PdfImage, Box] = {}
        self._walk(pdfium.FPDFPage_GetObject(page, at) for at in range(pdfium.FPDFPage_CountObjects(page)))

    def suspects(self, clear: set[Box], least: float, *, all_painted: bool) -> list[Any]:
        """The text that is not painted, lower than `least`, of the colour behind it, or painted over."""
        colours = np.array([self._colour(raw) for raw, _, _ in self._texts]).reshape(-1, 4)
        behind, order = np.full((len(colours), 3), _PAPER), np.arange(len(colours))
        covered, pictured = np.full(len(colours), all_painted), np.zeros(len(colours), bool)
        placed = self._texts if self.areas or least else ()
        boxes = np.array([self._box(raw, matrix) for raw, matrix, _ in placed]).reshape(-1, 4)
        lefts, rights, middles = boxes[:, 0], boxes[:, 2], boxes[:, 1::2].mean(axis=1)
        covered[: len(boxes)] |= boxes[:, 3] - boxes[:, 1] < least
        for area, earlier, colour in self.areas:
            meets = (area.top < middles) & (middles < area.bottom) & (area.left < rights) & (lefts < area.right)
            covered[:earlier] |= meets[:earlier] & (area not in clear)
            behind[meets & (order >= earlier)] = colour[:3]
            pictured |= meets & (colour is _PAPER)
        faint = abs(colours[:, :3] - behind).max(axis=1) * colours[:, 3] < _CONTRAST * 255
        # Unpainted text on a picture is how OCR programs give the words of a scan.
        suspect = np.where([mode in _UNPAINTED for _, _, mode in self._texts], ~pictured, faint | covered)
        return [self._texts[at][0] for at in np.flatnonzero(suspect)]

    def _walk(self, objects: Iterable[Any], matrix: PdfMatrix | None = None) -> None:
        for raw in objects:
            if (mode := pdfium.FPDFTextObj_GetTextRenderMode(raw)) != pdfium.FPDF_TEXTRENDERMODE_UNKNOWN:
                self._texts.append((raw, matrix, mode))
            elif (kind := pdfium.FPDFPageObj_GetType(raw)) == pdfium.FPDF_PAGEOBJ_FORM:
                inner = (pdfium.FPDFFormObj_GetObject(raw, at) for at in range(pdfium.FPDFFormObj_CountObjects(raw)))
                self._walk(inner, PdfObject(raw, page=self.letters.page).get_matrix().multiply(matrix or PdfMatrix()))
            elif kind == pdfium.FPDF_PAGEOBJ_IMAGE:
                self.pictures[PdfObject(raw, page=self.letters.page)] = box = self._box(raw, matrix)
                self.areas.append((box, len(self._texts), _PAPER))
            elif min((box := self._box(raw, matrix)).height, box.right - box.left) > THICKEST_RULE and _is_area(raw):
                self.areas.append((box, len(self._texts), self._colour(raw)))

    def _colour(self, raw: Any) -> tuple[int, ...]:
        red, green, blue, alpha = self._channels
        known = pdfium.FPDFPageObj_GetFillColor(raw, red, green, blue, alpha)
        return (red.value, green.value, blue.value, alpha.value) if known else (0, 0, 0, 255)

    def _box(self, raw: Any, matrix: PdfMatrix | None) -> Box:
        left, bottom, right, top = self._sides
        pdfium.FPDFPageObj_GetBounds(raw, left, bottom, right, top)
        bounds = left.value, bottom.value, right.value, top.value
        return self.letters.placed(*(matrix.on_rect(*bounds) if matrix else bounds))


def _is_area(shape: Any) -> bool:
    """A filled shape, or a stroke as broad as a marker pen's."""
    is_path = pdfium.FPDFPath_GetDrawMode(shape, filled := c_int(), c_int())
    pdfium.FPDFPageObj_GetStrokeWidth(shape, width := c_float())
    return not is_path or bool(filled) or width.value > THICKEST_RULE
