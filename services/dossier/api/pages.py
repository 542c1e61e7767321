"""A page of a PDF or a scan, as a picture."""

from pydantic import Field

from dossier.api.base import Output


class Box(Output):
    """A part of one line. Each edge is a share of the image's width or height, from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float
    unsure: bool = Field(False, description="OCR read these words with low confidence.")


class PageImage(Output):
    version: str
    page: int = Field(description="From 1.")
    pages: int = Field(description="How many the file has.")
    ocr: bool = Field(description="It was read by OCR, and is shown upright and straightened.")
    width: int = Field(description="In pixels.")
    height: int
    media_type: str = Field(examples=["image/jpeg"])
    image: str = Field(description="In base64.")
    boxes: list[Box] = Field([], description="Where the span stands on this page.")
    span_pages: list[int] = Field([], description="The pages on which the span was found.")
