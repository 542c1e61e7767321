import json

import openpyxl

from tests.answerer.reviews.portfolio import ESCROW, NOTICE, RULES, contract, read
from tests.standins.messages import MessagesStandin


def test_a_playbook_goes_from_a_file_to_a_workbook_and_back(
    dossier, start_retriever, start_answerer, monkeypatch, tmp_path
):
    playbook = {"fields": [NOTICE, ESCROW], "rules": RULES}
    (tmp_path / "in.json").write_text(json.dumps(playbook), encoding="utf-8-sig")
    with MessagesStandin(read) as model:
        answerer = start_answerer(start_retriever(), **model.settings)
        monkeypatch.setenv("DOSSIER_ANSWERER_URL", answerer.url)
        answerer.client.add_documents("default", [contract(1), contract(2)])

        assert "2 of 2 rows" in dossier("reviews", "start", "Q1", tmp_path / "in.json", "--estimate").err
        assert dossier("reviews", "list").out == ""
        review_id = dossier("reviews", "start", "Q1", tmp_path / "in.json", "--wait").out.strip()
        assert "0 of 2 rows" in dossier("reviews", "run", review_id, "--wait").err
        assert dossier("reviews", "list").out.strip() == f"{review_id}  Q1: done, 2 of 2 rows."

        for name in ("review.xlsx", "out.json"):
            dossier("reviews", "export", review_id, tmp_path / name)
        dossier("extract", tmp_path / "out.json", "-o", tmp_path / "extract.xlsx")
    assert json.loads((tmp_path / "out.json").read_text()) == playbook
    for name in ("review.xlsx", "extract.xlsx"):
        assert openpyxl.load_workbook(tmp_path / name)["Values"]["C2"].value == "20 days"
