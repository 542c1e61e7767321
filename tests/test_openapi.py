"""Requests generated from each service's OpenAPI document never make it fail."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from tests.standins.messages import MessagesStandin


@pytest.fixture(scope="module")
def services(start_module_retriever, start_module_answerer):
    with MessagesStandin() as model:
        retriever = start_module_retriever()
        yield {"retriever": retriever, "answerer": start_module_answerer(retriever, **model.settings)}


def is_as_asked(case, response):
    """A deadline of a microsecond ends in 504, and naming a model that is not set up in 503, by contract."""
    if not isinstance(case.body, dict):
        return False
    if response.status_code == 504:
        return float(case.body.get("deadline_s", 60)) < 60
    return response.status_code == 503 and case.body.get("policy") in ("context1", "messages")


@pytest.mark.parametrize("examples_each", [10, pytest.param(150, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["retriever", "answerer"])
def test_no_generated_request_is_a_server_error(services, name, examples_each):
    service = services[name]
    service.client.add_documents("default", [{"id": "0", "text": "Payment is net 30.", "metadata": {"year": 2026}}])
    schema = schemathesis.openapi.from_url(f"{service.url}/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 10

    for operation in sorted(operations, key=lambda operation: operation.method == "delete"):
        cases = operation.as_strategy() | operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

        @given(cases)
        @settings(max_examples=examples_each, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        def check(case):
            response = case.call(timeout=120)
            if not is_as_asked(case, response):
                case.validate_response(response, checks=[not_a_server_error])

        check()


@pytest.mark.parametrize("name", ["retriever", "answerer"])
def test_every_route_documents_its_errors_and_every_json_body_has_an_example(services, name):
    document = services[name].http.get("/openapi.json").json()
    schemas = document["components"]["schemas"]
    assert {"code", "detail"} <= set(schemas["Problem"]["required"])
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            assert any(status.startswith("4") for status in operation["responses"]), path
            body = operation.get("requestBody", {}).get("content", {}).get("application/json")
            if body and method == "post" and not path.startswith("/ledger"):  # which only answerers call
                assert schemas[body["schema"]["$ref"].rpartition("/")[2]].get("examples"), path
