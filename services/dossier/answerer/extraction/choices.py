"""The checks of `boolean` and `enum` cells, whose value is the model's choice and not the source's words."""

from dataclasses import replace

from dossier.answerer.checks.recognition import check_recognition, check_verbatim
from dossier.answerer.checks.verdict import VERBATIM, Statement, Verdict
from dossier.answerer.extraction.typed import Finding, is_entry
from dossier.api.extract import ExtractField


def check_choice(field: ExtractField, finding: Finding) -> Finding:
    if field.type not in ("boolean", "enum") or finding.value is None:
        return finding
    statement = Statement(f"{field.description or field.name.replace('_', ' ')}: {finding.value}")
    # Code has read a tick, or a cell that holds only the option.
    is_read = is_entry(field, finding.quotes[0].text)
    unsure = check_verbatim(finding.quotes[:1]) if is_read else check_recognition(statement.text, finding.quotes)
    verdict = Verdict(statement, finding.quotes, ruling=VERBATIM if is_read else None).with_remarks(unsure)
    if verdict.doubts:
        return Finding(finding.quotes, problem=verdict.doubts[0].reason, verdict=verdict)
    return replace(finding, verdict=verdict)
