"""From the text of an expression to a tree. Python's parser gives the tree, and nothing is executed."""

import ast
import re
from collections.abc import Iterator

from dossier.api.errors import InvalidError

GRAMMAR = (
    "Compare fields of like types, or a field and a value such as 12, 2026-01-31, 30 days or 'New York', with "
    "== != < <= > >= or `in [...]`. You may use + - * /, and, or, not, `A if CONDITION else B`, brackets, and "
    "present, found, first, min, max, renews_on and notice_by."
)
_MOST_NODES = 200
_TOKEN = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
    r"|(?P<word>\d{4}-\d\d-\d\d\b|\d{1,2}[-/]\d{1,2}[-/]\d{4}\b|(?:\d[\d.]*+[eE][-+](?=\d))?"
    r"""(?:[^\s'"()\[\],<>=!*/+\-#]|(?<=\d),(?=\d{3}(?!\d)))++)"""
    r"|#.*|[<>=!]=|\S"
)
_KEYWORDS = {"and", "or", "not", "in", "if", "else"}
_NUMBER = re.compile(r"(?:\d[\d_]*+\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_NUMBERS = re.compile(r"\d++(?:,[1-9]\d\d)++")


class ExpressionError(InvalidError):
    """Says why no data could give an expression a value."""


def parse(text: str) -> ast.expr:
    """Each `Name` holds the words as they were typed: a field, a function, or a value such as `90 days`."""
    names: list[str] = []
    source: list[str] = []
    for is_name, token in _tokens(text):
        source.append(f"_{len(names)}" if is_name else token)
        names += [token] * is_name
    try:
        tree = ast.parse(" ".join(source), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ExpressionError(GRAMMAR) from error
    nodes = list(ast.walk(tree))
    if len(nodes) > _MOST_NODES:
        raise ExpressionError("It is too long. Split it into several.")
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = names[int(node.id[1:])]
    return tree


def _tokens(text: str) -> Iterator[tuple[bool, str]]:
    """Each with whether it is a name. Words side by side are one, as in `EUR 1 million`."""
    words: list[str] = []
    lists: list[bool] = []
    previous = ""
    for match in (*_TOKEN.finditer(text), None):
        token = match[0] if match else ""
        if match and match["word"] and token not in _KEYWORDS:
            words.append(token)
            continue
        if phrase := " ".join(words):
            # In a list, 100,200 is two numbers.
            is_number = _NUMBER.fullmatch(phrase) or (lists[-1:] == [True] and _NUMBERS.fullmatch(phrase))
            yield not is_number, phrase
            words, previous = [], phrase
        if token in ("(", "["):
            lists.append(previous == "in")
        elif token in (")", "]") and lists:
            lists.pop()
        if token and not token.startswith("#"):
            yield False, token
            previous = token
