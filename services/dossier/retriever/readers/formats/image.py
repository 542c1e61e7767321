"""PNG, JPEG and TIFF, by OCR. Their words are laid out as those of a PDF are."""

from PIL.Image import DecompressionBombError

from dossier.api.errors import TooLargeError
from dossier.retriever.readers.blocks import Content
from dossier.retriever.readers.faults import check_pages
from dossier.retriever.readers.formats.pdf.content import Pages
from dossier.retriever.readers.formats.pdf.sheet import Sheet
from dossier.retriever.readers.ocr.needs import Scans
from dossier.retriever.readers.ocr.pictures import image_pages
from dossier.retriever.readers.settings import IngestSettings


def read(data: bytes, settings: IngestSettings) -> Content:
    try:
        count = len(image_pages(data))
    except DecompressionBombError as error:
        raise TooLargeError("It has too many pixels. Scan it at 300 dpi.", code="image_too_large") from error
    check_pages(count, settings)
    scans, pages = Scans(data, settings), Pages()
    for number in range(1, count + 1):
        pages.add(number, Sheet(), scans.of(number, typed=True))
    return pages.content()
