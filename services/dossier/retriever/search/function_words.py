"""English words that say nothing of a question's subject.

BM25 can't be left to discount them: "I", "can" and "what" fill questions, and are rare, so weighty, in contracts.
"""

import re

FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after also am an and any are as at be been before being both but by can could d did do does each
        for from get had has have he her here him his how i if in into is it its ll m many may me might much must my no
        nor not of on or our re s shall she should so t than that the their them then there these they this those to
        under us ve was we were what when where whether which while who whom whose why will with would you your""",
    )
)
# A word that stands alone, and so not the "a" of `4.1(a)`, or an ending after an apostrophe.
_LOOSE_WORD = re.compile(r"(?<![^\s'’])[A-Za-z]+(?=[,.?!;:]?(?:\s|$)|['’])")


def drop_function_words(query: str) -> str:
    """Keeps those that capitals make a name, such as IT, US and May, and a query that has no other words."""

    def kept(word: re.Match[str]) -> str:
        opens = not re.search(r"\w[,:]?\s$", query[max(0, word.start() - 3) : word.start()])
        ordinary = word[0].islower() or word[0] == "I" or (opens and word[0].istitle())
        return "" if ordinary and word[0].lower() in FUNCTION_WORDS else word[0]

    rest = _LOOSE_WORD.sub(kept, query)
    return rest if re.search(r"\w", rest) else query
