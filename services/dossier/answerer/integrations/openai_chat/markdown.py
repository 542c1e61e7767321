"""Makes text inert in a front end that renders Markdown, and leaves it readable in one that doesn't."""

import re

_LIVE = re.compile(
    r"""
    [\\`*~@\[]                      # `]` stays, since many front ends take \[ ... \] for a formula
    | \$(?!\d)                      # a formula's end; before a digit it is an amount
    | (?<![^\W_])_ | _(?![^\W_])    # within a word, an underscore is no emphasis
    | :(?=//) | (?<=www)\.          # a bare address would become a link
    | ^[-+\#]                       # a list, a rule or a heading
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBERED_ITEM = re.compile(r"^(\d+)([.)])(?= |$)")
_ENTITY = re.compile(r"&(?=#?\w+;)")


def inert(text: str) -> str:
    """`text` as one line of Markdown that renders as exactly its words: no link, image, formula, style or HTML."""
    line = _ENTITY.sub("&amp;", " ".join(text.split())).replace("<", "&lt;").replace(">", "&gt;")
    return _NUMBERED_ITEM.sub(r"\1\\\2", _LIVE.sub(r"\\\g<0>", line))
