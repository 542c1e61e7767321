"""Word's automatic numbers, which a file holds only as rules."""

import re
from collections import defaultdict

from dossier.retriever.readers.formats.numerals import cited, written
from dossier.retriever.readers.formats.packages import Element
from dossier.retriever.readers.formats.symbols import in_font
from dossier.retriever.readers.formats.word.package import Styles, W, find, is_on, value

_LEVELS = range(9)
_TICKS = set("☐☒☑✓✔✗✘")
_PLACEHOLDER = re.compile(r"%([1-9])")


def _style(rule: Element | None) -> str:
    """Word writes a style that it added later, such as Greek letters, as the first of two alternatives."""
    style = None if rule is None else next(rule.iter(f"{W}numFmt"), None)
    return "decimal" if style is None else style.get(f"{W}format") or style.get(f"{W}val", "")


def _bullet(rule: Element) -> str:
    """A check list's boxes may be its bullets."""
    fonts = find(rule, "rPr/rFonts")
    sign = in_font(value(rule, "lvlText") or "", None if fonts is None else fonts.get(f"{W}ascii"))
    return sign if sign in _TICKS else "-"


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
        self.unknown: list[str] = []
        """The paragraphs that got a plain number, for want of their own style."""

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
        if _style(rule) == "bullet":
            return _bullet(rule)

        def number(placeholder: re.Match[str]) -> str:
            outer = int(placeholder[1]) - 1
            count, style = counts.get(outer, 1), _style(rules.get(outer))
            text = written(count, "decimal" if is_on(rule, "isLgl") and style != "decimalZero" else style)
            if text is None and outer == level:
                self.unknown.append("".join(paragraph.itertext(f"{W}t", with_tail=False)))
            return str(count) if text is None else text

        label = _PLACEHOLDER.sub(number, value(rule, "lvlText") or "").strip()
        above = {outer: text for outer, text in self._labels[scheme].items() if outer < level}
        if above:
            label = cited(above[max(above)], label)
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
