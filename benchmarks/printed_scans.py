"""Prints text as a scanner would return it: grey, blurred, noisy, skewed and compressed."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
from PIL import Image, ImageFilter
from pypdfium2 import PdfDocument
from reportlab.lib.utils import ImageReader, simpleSplit
from reportlab.pdfgen.canvas import Canvas

DPI = 200
WIDTH, HEIGHT, MARGIN = 612, 792, 72


def printed(text: str, font: str, size: float) -> Iterator[tuple[bytes, str]]:
    """Each full page of `text`, as a typed PDF and as its words."""
    lines: list[str] = []
    for paragraph in filter(None, (" ".join(each.split()) for each in text.split("\n\n"))):
        lines += [*simpleSplit(paragraph, font, size, WIDTH - 2 * MARGIN), ""]
    count = int((HEIGHT - 2 * MARGIN) / (1.25 * size))
    for start in range(0, len(lines) - count + 1, count):
        canvas = Canvas(file := BytesIO(), pagesize=(WIDTH, HEIGHT))
        canvas.setFont(font, size)
        for index, line in enumerate(page := lines[start : start + count]):
            canvas.drawString(MARGIN, HEIGHT - MARGIN - 1.25 * size * index, line)
        canvas.save()
        yield file.getvalue(), " ".join(page)


def scanned(typed: bytes, skew: float, seed: int, blur: float = 0.7, noise: float = 14) -> bytes:
    """A JPEG of the PDF's first page."""
    random = np.random.default_rng(seed)
    page = PdfDocument(typed)[0].render(DPI / 72, grayscale=True).to_pil()
    page = page.rotate(skew, Image.Resampling.BICUBIC, fillcolor=255).filter(ImageFilter.GaussianBlur(blur))
    pixels = 25 + 0.84 * np.asarray(page) + random.normal(0, noise, (page.height, page.width))
    pixels[random.random(pixels.shape) < 0.0005] = 40  # Dust.
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file := BytesIO(), "JPEG", quality=60, dpi=(DPI, DPI))
    return file.getvalue()


def bound(scans: Sequence[bytes]) -> bytes:
    """One PDF with no text layer."""
    canvas = Canvas(file := BytesIO(), pagesize=(WIDTH, HEIGHT))
    for scan in scans:
        canvas.drawImage(ImageReader(BytesIO(scan)), 0, 0, WIDTH, HEIGHT)
        canvas.showPage()
    canvas.save()
    return file.getvalue()
