"""Run by a release: fills a catalog on each database, backs it up, and prints what its API then said."""

import io
import json
import sys
from pathlib import Path

import docx
from dossier.retriever.corpus.backup import back_up
from dossier.retriever.search.embedder import Embedder
from dossier.retriever.search.reranker import Reranker

from dossier.answerer.app import create_app as create_answerer
from dossier.answerer.settings import AnswererSettings
from dossier.retriever.app import create_app as create_retriever
from dossier.retriever.settings import RetrieverSettings
from tests.standins.messages import MessagesStandin
from tests.support.servers import Service


def word_file():
    document = docx.Document()
    document.add_heading("Price list", 1)
    for row, texts in zip(document.add_table(2, 2).rows, [("Item", "Price"), ("Crate", "€ 40")], strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    document.save(file := io.BytesIO())
    return file.getvalue()


def fill(client):
    for path in sorted(Path("examples").glob("*.md")):
        client.upload_file("hr", path.name, path.read_bytes(), metadata={"year": 2025, "tags": ["a", "ü"]})
    client.upload_file("legal", "prices.docx", word_file(), document_id="2024/prices.docx")
    client.add_documents("legal", [{"id": "terms", "text": "Net 60."}, {"id": "memo", "text": "The code is walrus."}])
    client.add_documents("legal", [{"id": "terms", "title": "Zahlungsfrist 🕒", "text": "Payment is net 30."}])
    for path in (Path(__file__).parents[2] / "examples/hosting").iterdir():
        client.upload_file("hosting", path.name, path.read_bytes())
    client.answer("What is the code?", collections=["legal"])
    client.delete_document("legal", "memo")
    client.answer("When is the bonus paid?", collections=["hr"])


def said(http):
    paths = ["/collections", "/traces", *(f"/traces/{each['id']}" for each in http.get("/traces").json()["traces"])]
    files = []
    for collection in ("hr", "legal"):
        paths.append(listing := f"/collections/{collection}/documents")
        for document in http.get(listing).json()["documents"]:
            paths.append(f"{listing}/{document['id']}")
            files += [f"/collections/{collection}/files/{document['id']}"] * bool(document["file_sha256"])
    return {
        "json": {path: http.get(path).json() for path in paths},
        "files": {path: http.get(path).content.hex() for path in files},
    }


def main(folder, database_url):
    embedder, reranker = Embedder(RetrieverSettings()), Reranker(RetrieverSettings())
    replies = {}
    for name, url in {"sqlite": None, "postgresql": database_url}.items():
        settings = RetrieverSettings(data_dir=Path(folder, name), database_url=url)
        retriever = Service(create_retriever(settings, embedder, reranker), settings)
        with MessagesStandin() as model:
            answering = AnswererSettings(retriever_url=retriever.url, **model.settings)
            answerer = Service(create_answerer(answering), answering)
            fill(answerer.client)
            answerer.stop()
        replies[name] = said(retriever.http)
        retriever.stop()
        back_up(settings, Path(folder, f"{name}-backup"))
    print(json.dumps(replies))


if __name__ == "__main__":
    main(*sys.argv[1:])
