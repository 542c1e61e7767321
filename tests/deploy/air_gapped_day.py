"""What test_air_gap.py runs inside its namespace: `python -m tests.deploy.air_gapped_day MODELS_FOLDER`."""

import re
import sys
from pathlib import Path

import docx

from tests.deploy.compose import ROOT
from tests.retriever.readers.samples import column, pdf, scan_of
from tests.standins.messages import MessagesStandin
from tests.standins.vllm import VllmStandin
from tests.support.processes import ServiceProcess, run_dossier

QUESTION = "If an employee resigns tomorrow, what happens to their bonus?"


def write_files(folder):
    folder.mkdir()
    (folder / "parking.pdf").write_bytes(pdf(column("Parking permits are renewed each January.")))
    (folder / "signed.pdf").write_bytes(scan_of(column("The deposit is returned within 14 days.")))
    document = docx.Document()
    document.add_paragraph("Travel is booked through the office manager.")
    document.save(folder / "travel.docx")
    return folder


def use(answerer):
    ingested = run_dossier("ingest", ROOT / "examples", write_files(Path.cwd() / "files"), answerer_url=answerer.url)
    assert ingested.returncode == 0, ingested.stdout + ingested.stderr
    assert "January" in answerer.client.get_document("default", "parking.pdf").text
    assert "office manager" in answerer.client.get_document("default", "travel.docx").text
    assert "within 14 days" in answerer.client.get_document("default", "signed.pdf").text
    assert answerer.client.get_page("default", "signed.pdf").ocr

    for policy in ("context1", "builtin"):
        answer = answerer.client.answer(QUESTION, policy=policy)
        assert (answer.status, answer.retrieval.policy) == ("answered", policy), answer

    for page in ("/docs", "/"):
        response = answerer.http.get(page).raise_for_status()
        assets = [response.url.join(link) for link in re.findall(r'(?:src|href)="(?!data:)([^"]+)"', response.text)]
        assert assets
        for asset in assets:
            assert asset.netloc == response.url.netloc, asset
            answerer.http.get(asset).raise_for_status()


def main(models):
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "there is a route out"
    settings = {
        "data_dir": Path.cwd() / "data",
        "embedder": models / "intfloat/e5-small-v2",
        "reranker": models / "cross-encoder/ms-marco-MiniLM-L6-v2",
    }
    with (
        VllmStandin() as vllm,
        MessagesStandin() as model,
        ServiceProcess("retriever", vllm_urls=vllm.url, **settings) as retriever,
        ServiceProcess("answerer", retriever_url=retriever.url, **model.settings) as answerer,
    ):
        use(answerer)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
