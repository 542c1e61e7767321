"""How well one answer agrees with the gold answer. Texts are compared as in SQuAD."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

from dossier.api.answer import AnswerResponse
from dossier.evaluation.tasks import Task

_ARTICLES = {"a", "an", "the"}
# Chinese and Japanese put no spaces between words, so each character counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\s\u3040-\u30ff\u4e00-\u9fff]+")


def answer_metrics(task: Task, response: AnswerResponse | None) -> dict[str, float]:
    """A failed request, given as None, is a wrong answer."""
    status = response.status if response else None
    if task.absent:
        metrics = {"true_absence": float(status == "absent")}
    else:
        metrics = {"false_absence": float(status == "absent"), "not_found": float(status == "not_found")}
    # The claims, since `answer` also holds markers and Dossier's own notes, such as "No answer model took part".
    text = " ".join(claim.text for claim in response.claims) if response else ""
    if task.wrong_answer and response:
        metrics["wrong_again"] = float(_words(text or response.answer) == _words(task.wrong_answer))
    if task.answers and not task.absent:
        metrics |= {
            "exact_match": float(any(_words(text) == _words(answer) for answer in task.answers)),
            "token_f1": max(_token_f1(_words(text), _words(answer)) for answer in task.answers),
            "answer_contained": float(holds_answer(text, task.answers)),
        }
    if response and response.claims:
        metrics["claims_passed"] = sum(claim.checks_passed for claim in response.claims) / len(response.claims)
    if response:
        metrics["answer_tokens"] = response.usage.input_tokens + response.usage.output_tokens
    return metrics


def holds_answer(text: str, answers: Iterable[str]) -> bool:
    """Whether the words of one of the answers stand in `text`, in a row."""
    padded = f" {' '.join(_words(text))} "
    return any(f" {' '.join(words)} " in padded for answer in answers if (words := _words(answer)))


def _words(text: str) -> list[str]:
    bare = "".join(character for character in text.casefold() if unicodedata.category(character)[0] not in "PS")
    return [word for word in _WORD.findall(bare) if word not in _ARTICLES]


def _token_f1(given: list[str], gold: list[str]) -> float:
    shared = (Counter(given) & Counter(gold)).total()
    return 2 * shared / (len(given) + len(gold)) if shared else 0.0
