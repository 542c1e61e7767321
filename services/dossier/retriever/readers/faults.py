"""How a reader refuses a file. The file's name is put in front of each detail by `files.read_file`."""

from dossier.api.errors import InvalidError, TooLargeError
from dossier.retriever.readers.settings import IngestSettings


class UnreadableError(InvalidError):
    code = "unreadable_file"


def password_needed() -> InvalidError:
    return InvalidError("It is protected by a password. Save a copy without one.", code="needs_password")


def check_pages(count: int, settings: IngestSettings) -> None:
    if count > settings.max_pages:
        raise TooLargeError(
            f"It has {count:,} pages; the limit is {settings.max_pages:,}. Split it, or raise DOSSIER_MAX_PAGES.",
            code="too_many_pages",
        )


def check_cells(count: int, settings: IngestSettings) -> None:
    if count > settings.max_table_cells:
        raise TooLargeError(
            f"It has more than {settings.max_table_cells:,} table cells. Split it, or raise DOSSIER_MAX_TABLE_CELLS.",
            code="too_many_cells",
        )
