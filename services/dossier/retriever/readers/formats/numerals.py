"""The ways in which Word counts a list, by its names for them. Other formats' names are mapped to these."""

import re
from collections.abc import Iterable

from dossier.api.base import Notice
from dossier.retriever.readers.labels import cite, numeral

_ITEM = re.compile(r"\(?\w+\)")
_CITABLE = re.compile(r"(?<![\d.])\d++(?:\.\d++)*+(?:\(\w++\))*+\.?$")
_LATIN = {"decimal": "1", "lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_RUSSIAN = "абвгдежзиклмнопрстуфхцчшщыэюя"
_GREEK = "αβγδεζηθικλμνξοπρστυφχψω"
_SEQUENCES = {
    "cardinalText": "One Two Three Four Five Six Seven Eight Nine Ten Eleven Twelve Thirteen Fourteen Fifteen Sixteen "
    "Seventeen Eighteen Nineteen Twenty",
    "ordinalText": "First Second Third Fourth Fifth Sixth Seventh Eighth Ninth Tenth Eleventh Twelfth Thirteenth "
    "Fourteenth Fifteenth Sixteenth Seventeenth Eighteenth Nineteenth Twentieth",
    "hebrew1": "א ב ג ד ה ו ז ח ט י יא יב יג יד טו טז יז יח יט כ כא כב כג כד כה כו כז כח כט ל",
    "chicago": "* † ‡ § ** †† ‡‡ §§",
}
_ALPHABETS = {
    **dict.fromkeys(("decimalEnclosedCircle", "decimalEnclosedCircleChinese"), "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳"),
    "decimalEnclosedParen": "⑴⑵⑶⑷⑸⑹⑺⑻⑼⑽⑾⑿⒀⒁⒂⒃⒄⒅⒆⒇",
    "decimalEnclosedFullstop": "⒈⒉⒊⒋⒌⒍⒎⒏⒐⒑⒒⒓⒔⒕⒖⒗⒘⒙⒚⒛",
    "ideographEnclosedCircle": "㈠㈡㈢㈣㈤㈥㈦㈧㈨㈩",
    "ideographTraditional": "甲乙丙丁戊己庚辛壬癸",
    "ideographZodiac": "子丑寅卯辰巳午未申酉戌亥",
    "aiueo": "ｱｲｳｴｵｶｷｸｹｺｻｼｽｾｿﾀﾁﾂﾃﾄﾅﾆﾇﾈﾉﾊﾋﾌﾍﾎﾏﾐﾑﾒﾓﾔﾕﾖﾗﾘﾙﾚﾛﾜｦﾝ",
    "aiueoFullWidth": "アイウエオカキクケコサシスセソタチツテトナニヌネノハヒフヘホマミムメモヤユヨラリルレロワヲン",
    "iroha": "ｲﾛﾊﾆﾎﾍﾄﾁﾘﾇﾙｦﾜｶﾖﾀﾚｿﾂﾈﾅﾗﾑｳ",
    "irohaFullWidth": "イロハニホヘトチリヌルヲワカヨタレソツネナラムウヰノオクヤマケフコエテアサキユメミシヱヒモセス",
    "ganada": "가나다라마바사아자차카타파하",
    "chosung": "ㄱㄴㄷㄹㅁㅂㅅㅇㅈㅊㅋㅌㅍㅎ",
    "russianLower": _RUSSIAN,
    "russianUpper": _RUSSIAN.upper(),
    "α, β, γ, ...": _GREEK,
    "Α, Β, Γ, ...": _GREEK.upper(),
    "hebrew2": "אבגדהוזחטיכלמנסעפצקרשת",
    "arabicAlpha": "أبتثجحخدذرزسشصضطظعغفقكلمنهوي",
    "arabicAbjad": "أبجدهوزحطيكلمنسعفصقرشتثخذضظغ",
    "thaiLetters": "กขคงจฉชซฌญฎฏฐฑฒณดตถทธนบปผฝพฟภมยรลวศษสหฬอฮ",
}
_DIGITS = {
    **dict.fromkeys(("decimalFullWidth", "decimalFullWidth2"), "０１２３４５６７８９"),
    **dict.fromkeys(("ideographDigital", "taiwaneseDigital", "japaneseDigitalTenThousand"), "〇一二三四五六七八九"),
    "decimalHalfWidth": "0123456789",
    "koreanDigital": "영일이삼사오육칠팔구",
    "thaiNumbers": "๐๑๒๓๔๕๖๗๘๙",
    "hindiNumbers": "०१२३४५६७८९",
}
_CHINESE = ("chineseCounting", "chineseCountingThousand", "taiwaneseCounting", "taiwaneseCountingThousand")
_COUNTING = {
    **dict.fromkeys(_CHINESE, "零一二三四五六七八九十百"),
    "japaneseCounting": " 一二三四五六七八九十百",
    "koreanCounting": " 일이삼사오육칠팔구십백",
    "chineseLegalSimplified": "零壹贰叁肆伍陆柒捌玖拾佰",
    "ideographLegalTraditional": "零壹貳參肆伍陸柒捌玖拾佰",
}
"""The digits, then ten and a hundred. Those without a zero say neither it nor the one of a hundred."""


def written(number: int, style: str) -> str | None:
    """None where the style is not known, or not known so far."""
    if style in _LATIN:
        return numeral(number, _LATIN[style])
    if style == "ordinal":
        return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
    if style in _DIGITS:
        return str(number).translate(str.maketrans("0123456789", _DIGITS[style]))
    if style in _COUNTING and 0 < number < 1000:
        return _counted(number, style)
    if 0 < number <= len(signs := _ALPHABETS.get(style) or _SEQUENCES.get(style, "").split()):
        return signs[number - 1]
    return {"none": "", "decimalZero": f"{number:02}", "numberInDash": f"- {number} -"}.get(style)


def _counted(number: int, style: str) -> str:
    *digits, ten, hundred = list(_COUNTING[style])
    zero = digits[0].strip()
    hundreds, tens, ones = number // 100, number // 10 % 10, number % 10
    text = (digits[hundreds] if hundreds > 1 or zero else "") + hundred if hundreds else ""
    if tens:
        text += (digits[tens] if tens > 1 or "Legal" in style or (hundreds and zero) else "") + ten
    elif hundreds and ones:
        text += zero
    return text + (digits[ones] if ones else "")


def cited(parent: str, label: str) -> str:
    """An item carries the number of its clause: `(b)` under `Section 3.1` is `3.1(b)`."""
    return cite(clause[0], label) if _ITEM.fullmatch(label) and (clause := _CITABLE.search(parent)) else label


def unknown_numbering(paragraphs: Iterable[str]) -> list[Notice]:
    """A warning, if there are any paragraphs whose automatic number could not be had."""
    if (first := next(iter(paragraphs), None)) is None:
        return []
    message = (
        f"Some automatic numbers are missing or differ from those that the file shows, first at {first[:60]!r}. "
        "Check them before citing a clause, or send the file as a PDF."
    )
    return [Notice(code="unknown_numbering", message=message)]
