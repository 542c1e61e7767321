"""Limits on files, and the size of chunks."""

from pydantic import Field

from dossier.archives import UNPACKED_MB
from dossier.web.settings import CommaList, Settings

MEGABYTE = 1024 * 1024


class IngestSettings(Settings):
    max_file_mb: int = Field(120, ge=1, description="The largest file. Keep it below DOSSIER_MAX_REQUEST_MB.")
    max_unpacked_mb: int = Field(
        UNPACKED_MB,
        ge=1,
        description="The most that a zip or Office file may unpack to. It stops zip bombs.",
    )
    max_pages: int = Field(5000, ge=1, description="The most pages or slides in a file. Each costs time and memory.")
    max_table_cells: int = Field(
        1_000_000, ge=1, description="The most table cells in a document. Each takes about 600 bytes while it is read."
    )
    legacy_encodings: CommaList = Field(
        ["cp1252", "cp1251", "cp932", "gb18030", "cp949"],
        description="Encodings of text files besides Unicode. Each one added makes short files easier to mistake.",
    )
    reader_workers: int = Field(2, ge=1, description="Files read at once, each in a process of its own.")
    reader_timeout_s: float = Field(300, gt=0, description="How long one file may hold a reader before it is refused.")
    reader_memory_mb: int = Field(
        4096, ge=128, description="The memory of one reader, on Linux. A file that needs more is refused."
    )
    chunk_characters: int = Field(
        2000, ge=200, description="The longest chunk. Longer ones keep more together, and cost more to rerank and read."
    )
