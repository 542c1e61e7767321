"""Makes texts that strain a pattern, and tells whether work on them grows faster than they do."""

import gc
import re
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from re import _compiler, _parser

SHORT, FACTOR = 2_000, 8
TOO_STEEP = 3 * FACTOR
"""Linear work grows by FACTOR, and quadratic work by its square."""
_ALPHABET = " \n\taAbZ019.,:;-_/\\|()[]{}<>\"'“”&#$%*=+!?@é中\r\xa0"
_OWN = ("LITERAL", "RANGE")
_MEMBERS = {}


@dataclass(frozen=True)
class Strain:
    head: str
    run: str
    tail: str

    def text(self, length):
        return self.head + self.run * (length // len(self.run) + 1) + self.tail


def strains(pattern, random, samples):
    """From texts that nearly match: each part that may go on is repeated, alone and with what leads to it."""
    source = pattern.pattern if isinstance(pattern.pattern, str) else pattern.pattern.decode("latin-1")
    tree, found = _parser.parse(source, pattern.flags), {}
    for _ in range(samples):
        runs = []
        _sample(tree, "", runs, random)
        for head, run in runs:
            for shape in ((head, run), ("", head + run), ("", head), ("x", run)):
                if shape[1]:
                    found[Strain(*shape, random.choice(("\0", "\0", "!x", "\n\0")))] = None
    return list(found)


def _sample(nodes, text, runs, random):
    for operation, argument in nodes:
        name = str(operation)
        if name == "LITERAL":
            text += chr(argument)
        elif name in ("IN", "ANY", "NOT_LITERAL"):
            text += random.choice(_members(operation, argument))
        elif name == "BRANCH":
            text = _sample(random.choice(argument[1]), text, runs, random)
        elif name in ("SUBPATTERN", "ATOMIC_GROUP", "ASSERT"):
            text = _sample(argument if name == "ATOMIC_GROUP" else argument[-1], text, runs, random)
        elif name.endswith("_REPEAT"):
            least, most, body = argument
            if most > SHORT:
                runs.append((text, _sample(body, text, [], random)[len(text) :]))
            for _ in range(min(most, least + random.randrange(2))):
                text = _sample(body, text, runs, random)
    return text


def _members(operation, argument):
    key = repr((operation, argument))
    if key not in _MEMBERS:
        named = argument if str(operation) == "IN" else []
        own = [chr(value[0] if str(kind) == "RANGE" else value) for kind, value in named if str(kind) in _OWN]
        member = _compiler.compile(_parser.SubPattern(_parser.State(), [(operation, argument)]), re.UNICODE)
        fitting = [each for each in dict.fromkeys([*_ALPHABET, *own]) if member.match(each)] or ["x"]
        _MEMBERS[key] = fitting + fitting[:2] * (len(fitting) // 3)  # White space, where it fits, is the usual trouble.
    return _MEMBERS[key]


class _OverdueError(BaseException):
    pass


def _raise_overdue(*_):
    raise _OverdueError


def _seconds(work, text, limit):
    """Of this thread's CPU, which other processes don't add to. Work that would go on and on is stopped."""
    previous = signal.signal(signal.SIGVTALRM, _raise_overdue)
    gc.disable()
    started = time.thread_time()
    with suppress(_OverdueError):
        signal.setitimer(signal.ITIMER_VIRTUAL, limit)
        try:
            work(text)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    seconds = time.thread_time() - started
    gc.enable()
    signal.signal(signal.SIGVTALRM, previous)
    return seconds


def is_steep(work, strain, negligible):
    """Only if it is so three times running. Work that takes `negligible` seconds on the short text is let be."""
    for _ in range(3):
        short = _seconds(work, strain.text(SHORT), 2)
        if short < negligible:
            return False
        if short < 1 and _seconds(work, strain.text(SHORT * FACTOR), 1.2 * TOO_STEEP * short) < TOO_STEEP * short:
            return False
    return True
