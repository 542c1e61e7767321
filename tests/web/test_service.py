import json
import logging
import re

import pytest

from dossier.web.logs import JsonFormatter
from tests.support.servers import wait_until


@pytest.mark.parametrize(
    ("content", "content_type", "cause"),
    [
        ('{"stepz": []}', "application/json", "stepz"),
        ('{"steps": ', "application/json", "not valid JSON"),
        ("{}", "application/x-www-form-urlencoded", "Content-Type"),
        ('{"\\ud800": 1}', "application/json", "unicode"),
        (b'{"text": "\xff"}', "application/json", "UTF-8"),
        ("[" * 100_000, "application/json", "parsing"),
    ],
    ids=["unknown field", "cut", "form", "surrogate", "not UTF-8", "deep"],
)
def test_a_bad_body_is_a_422_that_names_the_cause(start, content, content_type, cause):
    response = start().http.post("/jobs/a", content=content, headers={"Content-Type": content_type})
    assert (response.status_code, response.json()["code"]) == (422, "invalid_request")
    assert cause in response.json()["detail"]


def test_unknown_routes_and_methods_are_problems_with_bounded_labels(start):
    http = start().http
    assert http.get("/secret-name").json()["code"] == "route_not_found"
    assert http.get("/jobs/secret-name").json()["code"] == "method_not_allowed"
    assert "secret-name" not in http.get("/metrics").text


def test_a_crash_is_logged_under_the_requests_id_without_its_message(start, caplog):
    caplog.set_level(logging.INFO, "dossier")
    caplog.handler.setFormatter(JsonFormatter())
    job = {"steps": ["crash"], "text": "the fee is confidential"}
    response = start().http.post("/jobs/a", json=job, headers={"X-Request-ID": "abc-1"})
    assert (response.status_code, response.json()["request_id"]) == (500, "abc-1")
    wait_until(lambda: '"status": 500' in caplog.text)
    lines = [json.loads(line) for line in caplog.text.splitlines()]
    assert [line.get("exception") for line in lines if line["request_id"] == "abc-1"] == ["RuntimeError", None]
    assert "confidential" not in caplog.text + response.text


@pytest.mark.parametrize(("store_is_up", "status"), [(True, 200), (False, 503)])
def test_only_a_required_dependency_decides_readiness(start, store_is_up, status):
    service = start(store_is_up=store_is_up)
    assert service.http.get("/readyz").status_code == service.http.head("/readyz").status_code == status
    assert service.client.readiness().dependencies["store"].ok is store_is_up


def test_the_docs_page_loads_everything_from_the_service(start):
    http = start().http
    addresses = re.findall(r'(?:src|href)="([^"]+)"', http.get("/docs").text)
    assert len(addresses) == 3
    assert all("//" not in address and http.get(f"/{address}").is_success for address in addresses)
