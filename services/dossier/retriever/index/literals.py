"""Finds the plain text that every match of a pattern must hold.

RE2 looks for a literal up to 25 times faster than it runs a pattern that does not start with one, so grep looks
for the literals first and skips the blocks that lack them.
"""

import re
from collections.abc import Iterator

SHORTEST_LITERAL = 3
MOST_ALTERNATIVES = 8
MOST_REQUIREMENTS = 3

Requirement = frozenset[str]
"""A match holds at least one of these."""

_TOKEN = re.compile(
    r"""(?P<literal>\\[^A-Za-z0-9]|[^\\\[()|*+?{.^$])
      | (?P<open>\((?:\?:|\?P?<\w+>|(?!\?)))
      | (?P<close>\))
      | (?P<bar>\|)
      | (?P<repeat>(?:[*+?]|\{\d+(?:,\d*)?\})\??)
      | (?P<other>[.^$]|\\[dDsSwWbBAzntrfva]|\\[pP](?:\{\^?\w+\}|\w)|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\\[])*\])
      | (?P<unknown>.)""",
    re.VERBOSE | re.DOTALL,
)
_OPTIONAL = re.compile(r"[*?]|\{0")


def required_literals(pattern: str) -> list[Requirement]:
    """For a pattern that RE2 accepts, without leading flags. Syntax that is not understood here requires nothing."""
    tokens = list(_TOKEN.finditer(pattern))
    if any(token.lastgroup == "unknown" for token in tokens):
        return []
    return _alternation(iter(tokens))[:MOST_REQUIREMENTS]


def _alternation(tokens: Iterator[re.Match[str]]) -> list[Requirement]:
    """Reads up to the closing parenthesis. The most selective requirement comes first."""
    branches: list[list[str | list[Requirement]]] = [[]]
    for token in tokens:
        items = branches[-1]
        match token.lastgroup:
            case "close":
                break
            case "bar":
                branches.append([])
            case "literal":
                items.append(token[0][-1])
            case "open":
                items.append(_alternation(tokens))
            case "repeat" if _OPTIONAL.match(token[0]):
                items[-1] = []
            case _:
                items.append([])
    required = [_sequence(items) for items in branches]
    if len(required) == 1:
        return required[0]
    if not all(required):
        return []
    either = frozenset[str]().union(*(branch[0] for branch in required))
    return [either] if len(either) <= MOST_ALTERNATIVES else []


def _sequence(items: list[str | list[Requirement]]) -> list[Requirement]:
    """Each item is one character, or the requirements of something else, which ends a run of characters."""
    required: list[Requirement] = []
    run = ""
    for item in [*items, []]:
        if isinstance(item, str):
            run += item
            continue
        if len(run) >= SHORTEST_LITERAL:
            required.append(frozenset([run]))
        required += item
        run = ""
    return sorted(required, key=lambda either: -min(map(len, either)))
