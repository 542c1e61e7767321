"""The check of meaning for `boolean` and `enum` cells, whose value is the model's choice and not the source's words."""

import re
from collections.abc import Sequence
from dataclasses import replace

from dossier.answerer.checks.meaning import Meaning
from dossier.answerer.checks.recognition import check_recognition, check_verbatim
from dossier.answerer.checks.statements import Statement
from dossier.answerer.checks.verdict import Verdict
from dossier.answerer.extraction.typed import Finding, is_entry
from dossier.api.extract import ExtractField
from dossier.api.retrieve import Result
from dossier.text.sentences import split_sentences

_VERB = "is|are|was|were|does|do|did|can|could|may|must|will|shall|should|has|have"
_SUBJECT = r"there|it|(?:(?:the|an?|this|either|any|each|our) )?(?:(?-i:[A-Z][\w-]*(?: [A-Z][\w-]*){0,3})|[\w-]+)"
_QUESTION = re.compile(rf"(?P<verb>{_VERB}) (?P<subject>{_SUBJECT}) (?P<rest>.+)", re.IGNORECASE)
_FRAME = re.compile(
    r"\A(?:(?:true|yes) (?:if|when|where)|whether(?: or not)?|if|(?:what|which)(?: is| are)?) ", re.IGNORECASE
)


async def check_choice(field: ExtractField, finding: Finding, sources: Sequence[Result], meaning: Meaning) -> Finding:
    if field.type not in ("boolean", "enum") or finding.value is None:
        return finding
    statement = Statement(_statement(field, finding))
    # Code has read a tick, or a cell that holds only the option.
    is_read = is_entry(field, finding.quotes[0].text)
    unsure = check_verbatim(finding.quotes[:1]) if is_read else check_recognition(statement.text, finding.quotes)
    verdict = Verdict(statement, finding.quotes).with_findings(unsure)
    if verdict.doubts:
        return Finding(finding.quotes, problem=verdict.doubts[0].reason, verdict=verdict)
    if not is_read:
        verdict = await meaning.check(verdict, sources, denied=finding.value is False)
    if verdict.failures:
        return Finding(finding.quotes, problem=verdict.failures[0].reason, verdict=verdict)
    return replace(finding, verdict=verdict)


def _statement(field: ExtractField, finding: Finding) -> str:
    """ "Does the contract renew?" and "Whether it renews" as sentences, which a quote can entail."""
    words = split_sentences(field.description)[0] if field.description else field.name.replace("_", " ")
    words = _FRAME.sub("", " ".join(words.split()).rstrip("?. "))
    if field.type == "enum":
        words = f"{words}: {str(finding.value).replace('_', ' ')}"
    elif asked := _QUESTION.fullmatch(words):
        words = f"{asked['subject']} {asked['verb'].lower()} {asked['rest']}"
    return f"{words[:1].upper()}{words[1:]}."
