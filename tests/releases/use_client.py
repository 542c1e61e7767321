"""Run by a release: makes each call of its client, plain and streamed, and prints what it understood."""

import json
import sys

from dossier.client import Client

TERMS = """# Supply Agreement

This Supply Agreement is dated 1 March 2022 and is made between Alder Ltd ("Supplier") and Birch plc ("Customer").

## 1. Payment

1.1 Customer shall pay each invoice within 30 days.
"""
AMENDMENT = """# Amendment No. 1

This Amendment No. 1 is dated 1 May 2023, and amends the Supply Agreement dated 1 March 2022 between Alder Ltd and \
Birch plc.

1. In Section 1.1, "30 days" is replaced by "45 days".
"""
QUESTION = "When must invoices be paid?"


def main(answerer_url, retriever_url):
    client, events = Client(answerer_url), []
    client.upload_file("default", "terms.md", TERMS, on_event=events.append)
    client.add_documents("default", [{"id": "amendment", "text": AMENDMENT}])
    for on_event in (None, events.append):
        found = [client.retrieve(QUESTION, policy=each, on_event=on_event) for each in (None, "single", "builtin")]
        answer = client.answer(QUESTION, on_event=on_event)
        table = client.extract([{"name": "due", "type": "duration"}], on_event=on_event)
    understood = {
        "ready": client.readiness().ready,
        "keys": Client(retriever_url).keys_required(),
        "found": all(each.results for each in found),
        "claims": len(answer.claims),
        "trace": client.get_trace(answer.retrieval.trace_id).answer.answer == answer.answer,
        "traces": len(client.list_traces().traces),
        "rows": sorted(row.key for row in table.rows),
        "scope": client.scope().totals.documents,
        "listed": [each.id for each in client.list_documents("default").documents],
        "text": "within 30 days" in client.get_document("default", "terms.md").text,
        "file": client.download_file("default", "terms.md").decode() == TERMS,
        "events": bool(events),
    }
    client.delete_document("default", "terms.md")
    understood["erased"] = client.get_trace(answer.retrieval.trace_id).erased
    client.delete_collection("default")
    print(json.dumps(understood | {"left": client.list_collections().collections}))


if __name__ == "__main__":
    main(*sys.argv[1:])
