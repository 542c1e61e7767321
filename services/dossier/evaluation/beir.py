"""A data set in BEIR's layout: corpus.jsonl, queries.jsonl, and qrels.tsv or qrels/SPLIT.tsv."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from dossier.api import limits
from dossier.api.documents import NewDocument
from dossier.api.errors import InvalidError
from dossier.evaluation.lines import describe, line_error, read_lines, read_records
from dossier.evaluation.tasks import Evidence, Labels, Task, distinct

_TASK_FIELDS = ("answer", "answer_aliases", "absent", "scope_doc_id")
_EVIDENCE_FIELDS = ("doc_id", "quote", "start", "end")


class _Entry(Labels):
    id: str = Field(alias="_id")
    title: str | None = None
    text: str
    metadata: dict[str, Any] | None = None


def read_corpus(folder: Path) -> Iterator[NewDocument]:
    path, seen = _file(folder, "corpus.jsonl"), set()
    for number, entry in read_records(path, _Entry):
        if entry.id in seen:
            raise line_error(path, number, f"the id {entry.id!r} is used twice")
        seen.add(entry.id)
        title = (entry.title or "").strip()
        # Published corpora have entries with only a title, and a few with nothing.
        if text := entry.text if entry.text.strip() else title:
            try:
                yield NewDocument(id=entry.id, text=text, title=title[: limits.TITLE_CHARACTERS] or None)
            except ValidationError as error:
                raise line_error(path, number, describe(error)) from error


def read_queries(folder: Path, split: str | None) -> list[Task]:
    """The queries of the split: those with a judgement, and those marked absent."""
    path, qrels_path = _file(folder, "queries.jsonl"), _qrels_file(folder, split)
    qrels = _read_qrels(qrels_path)
    numbered = []
    for number, entry in read_records(path, _Entry):
        judged, metadata = qrels.pop(entry.id, {}), entry.metadata or {}
        if judged or metadata.get("absent"):
            try:
                numbered.append((number, _task(entry, metadata, judged)))
            except ValidationError as error:
                raise line_error(path, number, describe(error)) from error
    if qrels:
        raise InvalidError(f"{qrels_path} judges the query {next(iter(qrels))!r}, which {path} doesn't have.")
    return distinct(path, numbered)


def _task(entry: _Entry, metadata: dict[str, Any], judged: dict[str, float]) -> Task:
    fields = {name: metadata[name] for name in _TASK_FIELDS if metadata.get(name) is not None}
    if isinstance(answers := fields.get("answer"), list):
        fields |= {"answer": None, "answer_aliases": answers}
    evidence: Any = [Evidence(doc_id=document, grade=grade) for document, grade in judged.items()]
    # Within one document the judgements say nothing, and the spans are the gold.
    if "scope_doc_id" in fields and (spans := metadata.get("evidence")):
        evidence = [_known_fields(span) for span in spans if not _is_blank(span)] if isinstance(spans, list) else spans
    return Task(id=entry.id, text=entry.text, evidence=[] if fields.get("absent") else evidence, **fields)


def _is_blank(span: object) -> bool:
    """Public sets label a stray space now and then, which no search could find."""
    return isinstance(span, dict) and isinstance(quote := span.get("quote"), str) and not quote.strip()


def _known_fields(span: object) -> object:
    return {name: span[name] for name in _EVIDENCE_FIELDS if name in span} if isinstance(span, dict) else span


def _read_qrels(path: Path) -> dict[str, dict[str, float]]:
    qrels: dict[str, dict[str, float]] = defaultdict(dict)
    for index, (number, line) in enumerate(read_lines(path)):
        try:
            query, document, score = next(csv.reader([line], delimiter="\t"))
            if index == 0 and score.isalpha():
                continue
            if 0 < (grade := float(score)) < math.inf:
                qrels[query][document] = grade
        except (ValueError, csv.Error) as error:
            raise line_error(path, number, "must be a query's id, a document's id and a score, with tabs") from error
    return qrels


def _qrels_file(folder: Path, split: str | None) -> Path:
    splits = {path.stem: path for path in sorted(folder.glob("qrels/*.tsv"))}
    if split is None and (len(splits) == 0 or (folder / "qrels.tsv").exists()):
        return _file(folder, "qrels.tsv")
    chosen = split or (next(iter(splits)) if len(splits) == 1 else "test")
    if chosen not in splits:
        cure = f"Give --split with one of: {', '.join(splits)}" if splits else "Leave out --split"
        raise InvalidError(f"{folder} has no qrels/{chosen}.tsv. {cure}.", code="invalid_dataset")
    return splits[chosen]


def _file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        layout = "corpus.jsonl, queries.jsonl, and qrels.tsv or qrels/SPLIT.tsv"
        raise InvalidError(f"{folder} has no {name}. A BEIR folder holds {layout}.", code="invalid_dataset")
    return folder / name
