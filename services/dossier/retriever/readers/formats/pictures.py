"""Tells a picture that may be a scanned page from a logo or an illustration."""

from io import BytesIO

from PIL import Image

from dossier.api.base import Notice

EMU_PER_INCH = 914_400
_MOST_OF_A_PAGE = 30
"""In square inches: half of what lies within a page's margins."""
_LEGIBLE_PIXELS = 250_000


def fills_page(width: float, height: float) -> bool:
    """In inches."""
    return width * height >= _MOST_OF_A_PAGE


def may_hold_a_page(picture: bytes) -> bool:
    """By its pixels, for where the size that it is shown at is not known."""
    width, height = _pixels(picture)
    return width * height >= _LEGIBLE_PIXELS


def is_page_image(picture: bytes) -> bool:
    """The stricter test, for among a document's illustrations: it also has the shape of an upright page."""
    width, height = _pixels(picture)
    return width * height >= _LEGIBLE_PIXELS and 1.2 < height / width < 1.7


def _pixels(picture: bytes) -> tuple[int, int]:
    try:
        with Image.open(BytesIO(picture)) as image:
            return image.size
    except Image.DecompressionBombError:
        return 10_000, 14_000
    except OSError:
        return 0, 0


def unread_picture(where: str = "The document") -> Notice:
    message = f"{where} holds a large picture, and any text in it was not read. Send the file as a PDF."
    return Notice(code="unreadable_picture", message=message)
