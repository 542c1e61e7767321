"""Every page of a call that takes a `cursor`."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import ParamSpec, Protocol, TypeVar


class _Paged(Protocol):
    next_cursor: str | None


P = ParamSpec("P")
Page = TypeVar("Page", bound=_Paged)


def pages(method: Callable[P, Page], /, *args: P.args, **kwargs: P.kwargs) -> Iterator[Page]:
    """As in `for page in pages(client.list_documents, "hr")`."""
    while True:
        yield (page := method(*args, **kwargs))
        if page.next_cursor is None:
            return
        kwargs["cursor"] = page.next_cursor


async def apages(
    method: Callable[P, Awaitable[Page]], /, *args: P.args, **kwargs: P.kwargs
) -> AsyncGenerator[Page, None]:
    """`pages`, for the async client."""
    while True:
        yield (page := await method(*args, **kwargs))
        if page.next_cursor is None:
            return
        kwargs["cursor"] = page.next_cursor
