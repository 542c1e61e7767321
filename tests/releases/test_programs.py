"""A program that was written against the last release keeps working."""

from tests.releases.surface import surface
from tests.standins.messages import MessagesStandin


def test_no_route_field_flag_setting_or_client_name_is_gone(second_release):
    released = set(second_release.run("surface.py"))
    assert {"dossier ingest --sync", "retriever POST /retrieve", "Client.answer"} <= released
    gone = released - set(surface(imported=True))
    # The changelog retires the first, and the second is only between the two services, which are upgraded together.
    assert sorted(each for each in gone if "entail" not in each.lower() and "ledger" not in each) == []


def test_its_client_understands_todays_services(second_release, start_retriever, start_answerer):
    retriever = start_retriever()
    # Someone else's question, whose trace the old program will list.
    retriever.client.retrieve("Payment?", documents=[{"id": "a", "text": "Payment is net 30."}], policy="auto")
    with MessagesStandin() as model:
        understood = second_release.run("use_client.py", start_answerer(retriever, **model.settings).url, retriever.url)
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
