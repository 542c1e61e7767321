"""The retriever's failures, as the answerer's caller should see them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dossier.api.errors import BadGatewayError, DeadlineError, DependencyError, DossierError, RequestError


@asynccontextmanager
async def asking_retriever(deadline: float | None) -> AsyncIterator[None]:
    """Its refusals and its dependencies' failures pass as they are. Its own crash is a 502, and its silence a 504."""
    try:
        async with asyncio.timeout_at(deadline):
            yield
    except TimeoutError as error:
        raise DeadlineError(
            "The retriever did not answer in time. Check its load, or allow a longer `deadline_s`."
        ) from error
    except (RequestError, DependencyError):
        raise
    except DossierError as error:
        raise BadGatewayError(f"The retriever failed. {error.detail}", trace_id=error.trace_id) from error
