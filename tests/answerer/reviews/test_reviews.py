import csv
import io
import json
import re
import threading
import uuid

import openpyxl
import pytest

from dossier.api.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from dossier.client import Client, pages
from dossier.retriever.catalog.backup import back_up, restore
from dossier.retriever.catalog.settings import CorpusSettings
from tests.answerer.reviews.portfolio import CAP, ESCROW, NOTICE, RULES, contract, ended, name_in, paid, read
from tests.standins.messages import MessagesStandin, Raw, Reply
from tests.support.servers import wait_until

KEYS = [
    {"name": "ann", "key": "ann-secret-key", "role": "write", "collections": ["*"]},
    {"name": "bob", "key": "bob-secret-key", "role": "read", "collections": ["*"]},
]


class Desk:
    """A collection of three contracts, of which the first has an escrow."""

    def __init__(self, services):
        self.retriever, self.answerer, self.model = services
        self.client = self.answerer.client.with_key("ann-secret-key")
        self.collection = uuid.uuid4().hex
        self.model.script(read)
        self.add(contract(0, more="The code is held by Zanzibar."), contract(1), contract(5))

    def add(self, *documents):
        self.client.add_documents(self.collection, documents)

    def start(self, fields=(NOTICE, ESCROW), name="Q1", **options):
        return self.client.create_review(name, fields, **{"collections": [self.collection], "rules": RULES} | options)

    def review(self, *arguments, **options):
        return ended(self.client, self.start(*arguments, **options))

    def again(self, review, **changes):
        self.model.script(read)
        return ended(self.client, self.client.run_review(review.id, **changes))

    def keys(self, review, **query):
        return [row.key for page in pages(self.client.get_review, review.id, limit=2, **query) for row in page.rows]


@pytest.fixture(scope="module")
def services(start_module_retriever, start_module_answerer):
    retriever = start_module_retriever(api_keys=KEYS, local_only_collections=["secret"])
    with MessagesStandin() as model:
        prices = {"answer_input_usd_per_million": 1, "answer_output_usd_per_million": 5}
        yield retriever, start_module_answerer(retriever, **model.settings, **prices, answer_retries=0), model


@pytest.fixture
def desk(services):
    return Desk(services)


def broken(row):
    return [(violation.name, violation.severity) for violation in row.violations]


def test_a_review_fills_its_rows_for_about_what_it_foresaw(desk):
    estimate = desk.client.estimate_review([NOTICE, ESCROW], collections=[desk.collection])
    assert (estimate.documents, estimate.rows_to_read, desk.model.calls) == (3, 3, [])
    review = desk.review()
    assert (review.state, review.progress.done, review.created_by) == ("done", 3, "ann")
    assert [(row.title, row.cells["notice"].text, row.cells["escrow"].status) for row in review.rows] == [
        ("Supplier 0", "10 days", "found"),
        ("Supplier 1", "20 days", "absent"),
        ("Supplier 5", "60 days", "absent"),
    ]
    assert list(map(broken, review.rows)) == [[], [("Escrow", "high")], [("Short notice", "low"), ("Escrow", "high")]]
    assert 0.5 < estimate.input_tokens / review.usage.input_tokens < 2
    assert review.usage.cost_usd > 0


def test_rows_are_filtered_and_sorted_across_pages(desk):
    desk.add(contract(9, days=100, more="It is held by Alder."))
    review = desk.review()
    assert desk.keys(review, sort="notice", descending=True) == ["c0009", "c0005", "c0001", "c0000"]
    assert desk.keys(review, sort="escrow") == ["c0009", "c0000", "c0001", "c0005"]
    assert desk.keys(review, sort="@severity", descending=True) == ["c0001", "c0005", "c0009", "c0000"]
    assert desk.keys(review, status="absent") == ["c0001", "c0005"]
    assert desk.keys(review, status="absent", field="notice") == []
    assert desk.keys(review, violation="Short notice") == ["c0005", "c0009"]
    assert desk.keys(review, violation="*") == ["c0001", "c0005", "c0009"]
    assert (desk.keys(review, search="supplier 5"), desk.keys(review, search="%")) == (["c0005"], [])
    with pytest.raises(InvalidError, match="notice, escrow"):
        desk.keys(review, sort="price")


def test_a_second_run_reads_only_what_is_new_changed_or_failed(desk):
    desk.model.script(lambda call: Raw(400) if name_in(call) == "c0001" else read(call))
    review = desk.review()
    assert (review.state, review.progress.failed) == ("done", 1)
    desk.add(contract(5, days=15), contract(7))
    assert [row.changed for row in desk.client.get_review(review.id).rows] == [False, False, True]
    assert desk.client.estimate_run(review.id).rows_to_read == 3

    review = desk.again(review)
    assert paid(desk.model) == {"c0001": 1, "c0005": 1, "c0007": 1}
    assert [row.cells["notice"].text for row in review.rows] == ["10 days", "20 days", "15 days", "80 days"]
    assert (review.progress.failed, any(row.changed for row in review.rows)) == (0, False)


def test_an_added_column_is_read_alone_and_a_changed_rule_costs_nothing(desk):
    review = desk.again(desk.review(), fields=[NOTICE, ESCROW, CAP])
    assert [read(call).count("<field") for call in desk.model.calls] == [1, 1, 1]
    assert [list(row.cells) for row in review.rows] == [["notice", "escrow", "cap"]] * 3

    review = desk.again(review, rules=["cap > 'EUR 9,000'"], name="Q2")
    assert (review.name, desk.model.calls) == ("Q2", [])
    assert {row.violations[0].message for row in review.rows} == {"It does not hold: cap is EUR 5,000."}


def test_a_correction_outlasts_runs_and_is_marked_when_its_document_changes(desk):
    review = desk.review()
    row = desk.client.correct_cell(review.id, "c0005", "notice", "two weeks", note="See the side letter.")
    cell = row.cells["notice"]
    assert (cell.value, cell.text, cell.correction.by, cell.correction.read_text) == (
        "P2W",
        "2 weeks",
        "ann",
        "60 days",
    )
    assert (broken(row), cell.correction.outdated) == ([("Escrow", "high")], False)

    desk.add(contract(5, days=45))
    assert desk.client.get_review(review.id, key="c0005").rows[0].cells["notice"].correction.outdated
    row = desk.again(review).rows[2]
    cell = row.cells["notice"]
    assert (cell.text, cell.correction.outdated, cell.correction.read_text) == ("2 weeks", True, "45 days")
    assert broken(row) == [("Escrow", "high")]

    assert (
        not desk.client.correct_cell(review.id, "c0005", "notice", action="confirm").cells["notice"].correction.outdated
    )
    row = desk.client.correct_cell(review.id, "c0005", "notice", action="clear")
    assert (row.cells["notice"].text, row.cells["notice"].correction, len(row.violations)) == ("45 days", None, 2)
    with pytest.raises(InvalidError, match="such as '60 days'"):
        desk.client.correct_cell(review.id, "c0005", "notice", "soon")


def test_a_correction_made_while_its_row_is_read_decides_the_rules(desk):
    gate = threading.Event()
    desk.model.script(lambda call: Reply([gate, read(call)]))
    review = desk.start()
    wait_until(lambda: len(desk.model.calls) == 3)
    desk.client.correct_cell(review.id, "c0005", "notice", "5 days")
    gate.set()
    row = ended(desk.client, review).rows[2]
    assert (row.cells["notice"].text, broken(row), len(desk.model.calls)) == ("5 days", [("Escrow", "high")], 3)


def test_a_stopped_review_keeps_its_rows_and_goes_on(desk):
    desk.model.script(lambda call: Reply([threading.Event()]) if name_in(call) == "c0001" else read(call))
    review = desk.start()
    wait_until(lambda: desk.client.get_review(review.id).progress.done == 2)
    with pytest.raises(ConflictError, match="Stop it"):
        desk.client.run_review(review.id, fields=[NOTICE], rules=[])
    assert desk.client.stop_review(review.id).state == "interrupted"
    wait_until(lambda: any(call.hung_up.is_set() for call in desk.model.calls))

    assert (desk.again(review).state, paid(desk.model)) == ("done", {"c0001": 1})
    desk.client.delete_review(review.id)
    with pytest.raises(NotFoundError):
        desk.client.get_review(review.id)


def test_a_model_that_is_down_interrupts_the_run_with_its_reason(desk):
    desk.add(*map(contract, range(10, 80)))
    desk.model.script(Raw(401))
    review = desk.review()
    assert (review.state, "one after another" in review.detail) == ("interrupted", True)
    assert len(desk.model.calls) < 60


def test_a_deleted_document_leaves_no_word_and_no_key_is_stored(desk):
    for name in desk.client.list_collections().collections:
        if name.name != desk.collection:
            desk.client.delete_collection(name.name)
    desk.add(
        *({**contract(n, more=more), "metadata": {"deal": "x"}} for n, more in [(2, "It is held by Quagga."), (3, "")])
    )
    review = desk.review(group_by="deal")
    desk.client.correct_cell(review.id, "x", "notice", "5 days")
    for name in ("c0000", "c0002"):
        desk.client.delete_document(desk.collection, name)

    rows = desk.client.get_review(review.id).rows
    assert [(row.key, row.pending) for row in rows] == [("c0001", False), ("c0005", False), ("x", True)]
    assert rows[2].cells["notice"].correction.outdated
    stored = b"".join(path.read_bytes() for path in desk.retriever.settings.data_dir.glob("catalog*"))
    assert [word for word in (b"Zanzibar", b"Quagga", b"secret-key", b"20 days") if word in stored] == [b"20 days"]
    assert [each.id for each in desk.client.list_reviews().reviews] == [review.id]


def test_a_colleague_reads_a_review_and_cannot_change_it(desk):
    review, bob = desk.review(), desk.client.with_key("bob-secret-key")
    assert (len(bob.get_review(review.id).rows), bob.get_review(review.id).may_change) == (3, False)
    with pytest.raises(ForbiddenError):
        bob.correct_cell(review.id, "c0001", "notice", "5 days")


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"collections": ["secret"]}, ForbiddenError, "LOCAL_ONLY"),
        ({"rules": ["present(price)"]}, InvalidError, "no field 'price'"),
        ({"rules": ["absent(notice)"]}, InvalidError, r"present\(FIELD\)"),
        ({"where": {"$nope": 1}}, InvalidError, "nope"),
        ({"collections": None, "documents": [contract(1)]}, InvalidError, "stored documents"),
    ],
)
def test_a_review_that_cannot_run_is_refused_and_not_stored(desk, options, error, words):
    desk.client.add_documents("secret", [contract(1)])
    before = desk.client.list_reviews().reviews
    with pytest.raises(error, match=words):
        desk.start(**options)
    assert (len(desk.client.list_reviews().reviews), desk.model.calls) == (len(before), [])


def test_an_export_has_readable_values_and_text_stays_text(desk):
    desk.add({**contract(6), "id": "=1+1", "title": "<r><t>x</t></r>"})
    review = desk.review([NOTICE, ESCROW, CAP], name='Q1 "final"\r\n/ü')
    desk.client.correct_cell(review.id, "c0001", "escrow", "@Alder", note="By phone.")

    book = openpyxl.load_workbook(io.BytesIO(desk.client.export_review(review.id)))
    values = list(book["Values"].values)
    assert values[0] == ("Document", "Title", "Notice", "Escrow", "Cap", "Violations", "Remarks")
    assert values[1] == ("=1+1", " <r><t>x</t></r>", "70 days", "(absent)", 5000, "Short notice; Escrow", None)
    assert (book["Values"]["A2"].data_type, "EUR" in book["Values"]["E2"].number_format) == ("s", True)
    assert ("c0000", "Escrow", "held by Zanzibar", "found", "held by Zanzibar") in [
        row[:5] for row in book["Sources"].values
    ]
    assert any("Corrected by ann" in row[8] and "By phone." in row[8] for row in book["Sources"].values if row[8])
    assert ("c0005", "Escrow", "high") in [row[:3] for row in book["Violations"].values]

    lines = list(csv.reader(io.StringIO(desk.client.export_review(review.id, "csv").decode("utf-8-sig"))))
    assert (lines[1][0], lines[3][3], lines[3][4]) == ("'=1+1", "'@Alder", "EUR 5,000")


def test_a_backup_holds_reviews_with_their_corrections(desk, start_retriever, postgres, tmp_path):
    review = desk.review()
    desk.client.correct_cell(review.id, "c0001", "notice", None)
    back_up(desk.retriever.settings, tmp_path / "backup")
    place = {"data_dir": tmp_path / "data", "database_url": postgres.new_database()}
    restore(CorpusSettings(**place), tmp_path / "backup")
    with Client(start_retriever(**place, api_keys=KEYS).url, "ann-secret-key") as restored:
        for query in ({}, {"sort": "notice"}, {"violation": "Escrow", "search": "supplier", "status": "absent"}):
            assert restored.get_review(review.id, **query).rows == desk.client.get_review(review.id, **query).rows


def test_the_shipped_playbook_is_accepted(desk, examples):
    playbook = json.loads((examples / "playbooks/commercial.json").read_text())
    assert desk.client.estimate_review(**playbook, collections=[desk.collection]).rows == 3


def test_a_row_is_read_again_when_an_amendment_comes_or_goes(desk):
    parties = "between Harbour Foods Ltd and Quay Cloud Inc"
    base = f"""# Hosting Agreement

This Hosting Agreement is dated 1 May 2022, {parties}.

3.1 Cap. It is capped at EUR 5,000.
"""
    change = f"""# Amendment No. 1

This Amendment is effective 1 May 2023, and amends the Hosting Agreement dated 1 May 2022 {parties}.

1. Section 3.1 is replaced by: "It is capped at EUR 9,000."
"""
    desk.add({"id": "base", "title": "Hosting", "text": base})
    review = desk.review([CAP], rules=[], by_family=True)

    def row_of(review):
        (row,) = (row for row in review.rows if "base" in row.document_ids)
        return row

    def every_cap(call):
        caps = re.findall(r"capped at EUR [\d,]+\d", " ".join(call.sources.values()))
        return "".join(f'<field name="cap">{call.cite(cap)}</field>' for cap in caps)

    def again():
        desk.model.script(every_cap)
        return ended(desk.client, desk.client.run_review(review.id))

    assert row_of(review).cells["cap"].text == "EUR 5,000"
    desk.add({"id": "amendment", "text": change})
    amended = row_of(again())
    assert (amended.title, amended.cells["cap"].text, len(amended.document_ids)) == ("Hosting", "EUR 9,000", 2)
    assert not any("Contract c0" in call.prompt for call in desk.model.calls)

    desk.client.delete_document(desk.collection, "amendment")
    assert "9,000" not in desk.client.get_review(review.id).model_dump_json()
    assert row_of(again()).cells["cap"].text == "EUR 5,000"
