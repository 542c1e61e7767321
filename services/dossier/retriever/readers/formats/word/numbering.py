"""Word's automatic numbers, which a file holds only as rules."""

import re
from collections import defaultdict

from dossier.retriever.readers.formats.word.package import Element, Styles, W, find, is_on, value
from dossier.retriever.readers.labels import cite, numeral

_LEVELS = range(9)
_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_WORDS = {
    "cardinalText": "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve Thirteen Fourteen Fifteen Sixteen "
    "Seventeen Eighteen Nineteen Twenty",
    "ordinalText": "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth Eleventh Twelfth Thirteenth "
    "Fourteenth Fifteenth Sixteenth Seventeenth Eighteenth Nineteenth Twentieth",
}
_PLACEHOLDER = re.compile(r"%([1-9])")
_ITEM = re.compile(r"\(?\w+\)")
_CITABLE = re.compile(r"\d+(?:\.\d+)*(?:\(\w+\))*\.?$")


def written(number: int, style: str | None) -> str:
    """`number` in one of Word's number formats."""
    if style == "decimalZero":
        return f"{number:02}"
    if style == "ordinal":
        return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
    if style in _WORDS and 0 < number <= 20:
        return _WORDS[style].split()[number - 1]
    return "" if style == "none" else numeral(number, _NUMERALS.get(style or "", "1"))


class Numbering:
    """Counts paragraphs, so each is passed to `label` once and in order."""

    def __init__(self, part: Element, styles: Styles) -> None:
        self._styles = styles
        self._lists = {each.get(f"{W}numId"): each for each in part.iterfind(f"{W}num")}
        self._schemes = {each.get(f"{W}abstractNumId"): each for each in part.iterfind(f"{W}abstractNum")}
        # Lists that share a scheme share their count, until one of them overrides its start.
        self._counts: defaultdict[Element, dict[int, int]] = defaultdict(dict)
        self._labels: defaultdict[Element, dict[int, str]] = defaultdict(dict)
        self._started: set[tuple[Element, int]] = set()

    def label(self, paragraph: Element) -> str:
        """What Word shows before the paragraph, but that an item carries its clause: `(b)` under 3.1 is `3.1(b)`."""
        numbered = self._lists.get(self._styles.inherited(paragraph, "pPr/numPr/numId") or "")
        if numbered is None or (scheme := self._scheme(numbered)) is None:
            return ""
        rules = self._rules(numbered, scheme)
        level = self._level(paragraph, rules)
        if (rule := rules.get(level)) is None:
            return ""
        counts = self._count(numbered, scheme, rules, level)
        if value(rule, "numFmt") == "bullet":
            return "-"

        def number(placeholder: re.Match[str]) -> str:
            outer = int(placeholder[1]) - 1
            style = value(rules.get(outer), "numFmt")
            return written(counts.get(outer, 1), None if is_on(rule, "isLgl") and style != "decimalZero" else style)

        label = _PLACEHOLDER.sub(number, value(rule, "lvlText") or "").strip()
        above = {outer: text for outer, text in self._labels[scheme].items() if outer < level}
        if above and _ITEM.fullmatch(label) and (parent := _CITABLE.search(above[max(above)])):
            label = cite(parent[0], label)
        self._labels[scheme] = {**above, level: label}
        return label

    def _scheme(self, numbered: Element) -> Element | None:
        scheme = self._schemes.get(value(numbered, "abstractNumId"))
        if link := value(scheme, "numStyleLink"):
            return next((each for each in self._schemes.values() if value(each, "styleLink") == link), scheme)
        return scheme

    @staticmethod
    def _rules(numbered: Element, scheme: Element) -> dict[int, Element]:
        rules = (*scheme.iterchildren(f"{W}lvl"), *numbered.iter(f"{W}lvl"))
        return {int(rule.get(f"{W}ilvl", 0)): rule for rule in rules}

    def _level(self, paragraph: Element, rules: dict[int, Element]) -> int:
        if own := value(paragraph, "pPr/numPr/ilvl"):
            return int(own)
        for style in self._styles.lineage(value(paragraph, "pPr/pStyle")):
            for level, rule in rules.items():
                if value(rule, "pStyle") == style.get(f"{W}styleId"):
                    return level
            if inherited := value(style, "pPr/numPr/ilvl"):
                return int(inherited)
        return 0

    def _count(self, numbered: Element, scheme: Element, rules: dict[int, Element], level: int) -> dict[int, int]:
        counts = self._counts[scheme]
        overrides = {
            int(override.get(f"{W}ilvl", 0)): int(start)
            for override in numbered.iterchildren(f"{W}lvlOverride")
            if (start := value(override, "startOverride"))
        }
        for outer in range(level + 1):
            if outer in overrides and (numbered, outer) not in self._started:
                self._started.add((numbered, outer))
                counts.pop(outer, None)
            if outer not in counts:
                counts[outer] = overrides.get(outer, int(value(rules.get(outer), "start") or 0))
            elif outer == level:
                counts[outer] += 1
        for inner in _LEVELS[level + 1 :]:
            restart = find(rules.get(inner), "lvlRestart")
            if restart is None or level < int(restart.get(f"{W}val", 0)):
                counts.pop(inner, None)
        return counts
