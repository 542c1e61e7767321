"""A program that was written against a release keeps working."""

from tests.releases.surface import surface
from tests.standins.messages import MessagesStandin


def test_no_route_field_flag_setting_or_client_name_is_gone(release):
    released = set(release.run("surface.py"))
    assert {"dossier ingest --sync", "retriever POST /retrieve", "Client.answer"} <= released
    assert sorted(released - set(surface(imported=True))) == []


def test_its_client_understands_todays_services(release, start_retriever, start_answerer):
    retriever = start_retriever()
    # Someone else's question, whose trace the old program will list.
    retriever.client.retrieve("Payment?", documents=[{"id": "a", "text": "Payment is net 30."}], policy="auto")
    with MessagesStandin() as model:
        understood = release.run("use_client.py", start_answerer(retriever, **model.settings).url, retriever.url)
    assert understood == {
        "ready": True,
        "keys": False,
        "found": True,
        "claims": 1,
        "trace": True,
        "traces": 9,
        "rows": ["amendment", "terms.md"],
        "scope": 2,
        "listed": ["amendment", "terms.md"],
        "text": True,
        "file": True,
        "events": True,
        "erased": True,
        "left": [],
    }
