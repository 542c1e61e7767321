import csv
import io
import json

import pytest

from dossier.api.extract import Cell, ExtractField, Row
from dossier.cli.extract_table import as_csv
from tests.standins.messages import MessagesStandin, Raw

FIELDS = ["--field", "fee:money:The fee: in all", "--field", "payee:text"]
TEXTS = {"=a": "Pay -5 EUR to =cmd|calc;+1", "b": 'Pay $20 to Zoë, "the agent"', "c": "Pay $30 to Cy"}


def reads(call):
    cite, payee = call.cite(call.sources[1]), call.sources[1].partition(" to ")[2]
    return f'<field name="fee">{cite}</field><field name="payee">{payee} {cite}</field>'


@pytest.fixture
def model():
    with MessagesStandin(reads) as standin:
        yield standin


@pytest.fixture
def service(start_retriever, start_answerer, model):
    service = start_answerer(start_retriever(), **model.settings, answer_retries=0)
    service.client.add_documents("default", [{"id": name, "text": text} for name, text in TEXTS.items()])
    return service


def table(text):
    return [(row["key"], row["fee"], row["fee currency"], row["payee"]) for row in csv.DictReader(io.StringIO(text))]


def test_the_csv_holds_no_formula_and_keeps_its_numbers(dossier, service):
    finished = dossier("extract", *FIELDS, "--url", service.url)
    assert finished.status == 0
    assert table(finished.out) == [
        ("'=a", "-5.0", "EUR", "'=cmd|calc;'+1"),
        ("b", "20.0", "USD", 'Zoë, "the agent"'),
        ("c", "30.0", "USD", "Cy"),
    ]


def test_a_field_named_like_a_column_of_the_row_gets_a_column_of_its_own():
    names = ["key", "violations", "documents"]
    row = Row(key="a", document_ids=["a.pdf"], cells=dict.fromkeys(names, Cell(status="found", value="x")))
    header, values = csv.reader(io.StringIO(as_csv([ExtractField(name=name, type="text") for name in names], [row])))
    read = dict(zip(header, values, strict=True))
    assert len(read) == len(header)
    assert (read["key"], read["key value"], read["documents"], read["documents value"]) == ("a", "x", "a.pdf", "x")


def test_a_second_run_asks_only_for_what_failed_or_changed(dossier, service, model, tmp_path):
    output = tmp_path / "fees.csv"
    command = ["extract", *FIELDS, "--url", service.url, "--output", output]
    model.script(lambda call: Raw(500) if "Zoë" in call.prompt else reads(call))
    assert dossier(*command).status == 1
    with (tmp_path / "fees.csv.progress.jsonl").open("a") as journal:
        journal.write('\n{"fingerprint": "killed here')
    service.client.add_documents("default", [{"id": "c", "text": "Pay $31 to Cy"}])

    model.script(reads)
    assert dossier(*command).status == 0
    assert sorted(call.sources[1][:7] for call in model.calls) == ["Pay $20", "Pay $31"]
    assert [row[1] for row in table(output.read_text(encoding="utf-8-sig"))] == ["-5.0", "20.0", "31.0"]

    model.script(reads)
    assert "3 from an earlier run" in dossier(*command).err
    assert not model.calls
    dossier(*command, "--rule", "fee > 0")
    assert len(model.calls) == 3


def test_fields_come_from_a_file_however_it_was_saved(dossier, service, tmp_path):
    fields = [{"name": "fee", "type": "money"}, {"name": "payee", "type": "text"}]
    (path := tmp_path / "fields.json").write_text(json.dumps({"fields": fields, "rules": ["fee > 0"]}), "utf-16")
    response = json.loads(dossier("extract", path, "--url", service.url, "--json").out)
    assert [len(row["violations"]) for row in response["rows"]] == [1, 0, 0]


@pytest.mark.parametrize(("arguments", "named"), [([], "--field"), (["--field", "fee:cash"], "'money'")])
def test_a_missing_or_wrong_field_is_named(dossier, arguments, named):
    finished = dossier("extract", *arguments)
    assert (finished.status, named in finished.err) == (1, True)
