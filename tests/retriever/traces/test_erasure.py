"""Erasure, on a trace with every field that the API has."""

from datetime import date, datetime
from types import NoneType, UnionType
from typing import Annotated, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from dossier.api.traces import Trace
from dossier.retriever.catalog.erasure import _KEPT_TEXT, _without_prose

SAMPLES = {bool: True, int: 1, float: 1.0, date: "2026-01-31", datetime: "2026-01-31T09:00:00Z"}


def filled(kind, name=""):
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Annotated, Union, UnionType):
        return filled(next(each for each in arguments if each is not NoneType), name)
    if origin is Literal:
        return arguments[0]
    if origin in (list, tuple):
        return [filled(each, name) for each in arguments if each is not ...]
    if origin is dict:
        return {"key": filled(arguments[1])}
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return {field: filled(info.annotation, field) for field, info in kind.model_fields.items()}
    return SAMPLES.get(kind, "kept" if name in _KEPT_TEXT else "quokka")


def test_an_erased_trace_has_no_prose_and_can_still_be_read():
    trace = filled(Trace)
    recordings = trace.pop("recordings")  # Their ids must agree with each other, which filling can't do.
    whole = Trace.model_validate(trace).model_dump(mode="json", exclude={"marks", "earlier"})  # Neither is in its body.
    whole["recordings"] = recordings
    assert whole["answer"]["claims"][0]["text"] == "quokka"

    erased = Trace.model_validate(_without_prose(whole))

    assert "quokka" not in erased.model_dump_json()
    assert erased.answer.claims[0].support == whole["answer"]["claims"][0]["support"]
