"""A provider's failures as Dossier's errors. Its 401 or 429 is not the caller's, so each becomes a 502 or a 503."""

import anthropic
import httpx2
from pydantic import ValidationError

from dossier.api.errors import BadGatewayError, DependencyError, UnavailableError
from dossier.llm.endpoint import Role

FAILURES = (anthropic.APIError, httpx2.HTTPError, ValidationError, UnicodeDecodeError)


def is_transient(cause: Exception) -> bool:
    if isinstance(cause, anthropic.APIStatusError):
        return cause.status_code in (200, 408, 429) or cause.status_code >= 500
    return not isinstance(cause, ValidationError | UnicodeDecodeError)


def is_busy(cause: Exception) -> bool:
    """Whether the provider is up, and asks for patience."""
    return isinstance(cause, anthropic.APIStatusError) and (
        cause.status_code in (429, 529) or "overloaded_error" in str(cause.body)
    )


def is_rejection(error: DependencyError) -> bool:
    """Whether the provider found fault with the request itself."""
    return isinstance(error.__cause__, anthropic.BadRequestError)


def translate(cause: Exception, started: bool, role: Role) -> DependencyError:
    if isinstance(cause, anthropic.APIStatusError):
        return _translate_status(cause, role)
    if isinstance(cause, anthropic.APIConnectionError) and not started:
        return UnavailableError(
            f"The {role.name} can't be reached. Check that it is up, and {role.variables}_BASE_URL.",
            code=f"{role.code}_unavailable",
        )
    if isinstance(cause, anthropic.APIConnectionError | httpx2.HTTPError):
        detail = f"The connection to the {role.name} broke before its reply ended. Try again."
    else:
        detail = f"The {role.name}'s reply is not in the Messages format. Check {role.variables}_BASE_URL."
    return BadGatewayError(detail, code=f"{role.code}_failed")


def _translate_status(cause: anthropic.APIStatusError, role: Role) -> DependencyError:
    status = cause.status_code
    if status == 503 or is_busy(cause):
        wait = cause.response.headers.get("retry-after", "")
        return UnavailableError(
            f"The {role.name} is overloaded, or its rate limit is reached. Try again later.",
            code=f"{role.code}_overloaded",
            retry_after_s=int(wait) if wait.isdecimal() else None,
        )
    if status in (401, 403):
        # Its own words may repeat the key.
        detail = f"The {role.name} refused the service's key with a {status}. Check {role.variables}_API_KEY."
    elif status == 200:
        detail = f"The {role.name} reported an error in the middle of its reply. Try again."
    else:
        said = f": {cause.api_message[:300]}" if isinstance(cause.api_message, str) else ""
        cure = "Try again." if status >= 500 else f"Check the {role.variables}_* settings against the model's limits."
        detail = f"The {role.name} answered {status}{said.rstrip('.')}. {cure}"
    return BadGatewayError(detail, code=f"{role.code}_failed")
