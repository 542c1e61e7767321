import json
from functools import reduce

import pytest
from pydantic import ValidationError

from dossier.api.errors import invalid_fields
from dossier.api.scope import ScopeFields


def with_metadata(**metadata):
    return {"documents": [{"id": "a", "text": "b", "metadata": metadata}]}


@pytest.mark.parametrize(
    ("fields", "place", "cause"),
    [
        ({"where": {"party": "\ud800"}}, "where", "lone surrogate"),
        ({"where": {"\ud800": 1}}, "where", "lone surrogate"),
        ({"where": reduce(lambda inner, _: {"$and": [inner]}, range(120), {})}, "where", "nested too deeply"),
        ({"collections": ["My documents"]}, "collections.0", "letters, digits"),
        ({"collections": ["hr\n"]}, "collections.0", "letters, digits"),
        ({"collection": "hr"}, "collection", "not a known field"),
        (with_metadata(party={"name": "Acme"}), "documents.0.metadata.party", "flatten it"),
        (with_metadata(year=float("nan")), "documents.0.metadata.year", "send null"),
        (with_metadata(party=[None]), "documents.0.metadata.party", "flatten it"),
        (with_metadata(party=["a\x00"]), "documents.0.metadata.party", "NUL"),
    ],
)
def test_a_bad_field_gets_one_message_with_its_place_and_cause(fields, place, cause):
    with pytest.raises(ValidationError) as refused:
        ScopeFields(**fields)
    detail = invalid_fields(refused.value.errors()).detail
    assert refused.value.error_count() == 1
    assert detail.startswith(f"{place}: ")
    assert cause in detail


def test_metadata_keeps_its_types():
    metadata = {"text": "1", "number": 1, "share": 1.0, "flag": True, "list": ["1", 1, True], "none": None}
    [document] = ScopeFields(**with_metadata(**metadata)).documents
    assert json.dumps(document.metadata) == json.dumps(metadata)
