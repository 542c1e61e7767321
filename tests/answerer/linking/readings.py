"""The drafts, and what a model that reads them rightly would write."""

import html
import json
import re
from pathlib import Path

FOLDER = Path(__file__).parents[2] / "retriever/amendments/drafts"
DRAFTS = {each["name"]: each for each in map(json.loads, (FOLDER / "drafts.jsonl").read_text().splitlines())}
CONTRACT = (FOLDER / "side-letter/contract.txt").read_text()
LETTER = (FOLDER / "side-letter/letter.txt").read_text()
NONE = "<reason>It is about something else.</reason><kind>none</kind>"


def shown(call, tag):
    return html.unescape(re.search(rf"<{tag}(?: [^>]*)?>(.*?)</{tag}>", call.prompt, re.DOTALL)[1])


def change(says, new="", place="", old="", action="change"):
    return (
        f'<change action="{action}"><says>{says}</says><new>{new}</new><place>{place}</place><old>{old}</old></change>'
    )


def link(shown_by, day, written, *more, kind="amends"):
    effective = f'<effective day="{day}">{written}</effective>' if day else ""
    return f"<reason>It says so.</reason><kind>{kind}</kind><shown_by>{shown_by}</shown_by>{effective}{''.join(more)}"


def side_letter(*more, day="2026-01-12", shown_by="We refer to the Agreement", place="invoice within 30 days"):
    payment = change("you may pay each invoice within 60 days", "60 days", place, "30 days")
    return link(shown_by, day, "12 January 2026", payment, *more)


PAYMENT = "The Customer shall pay each invoice within 30 days of receipt."
REPLACED = change("Section 3.2 is hereby deleted [...] days of receipt", "", PAYMENT, action="replace")
EXPIRY = "This agreement expires on"
READINGS = {
    "side-letter": side_letter(),
    "change-control-note": link(
        "Cleaning Services Agreement dated 14 March 2024",
        "2026-02-01",
        "1 February 2026",
        change("goes up from £8,400 to £9,900", "£9,900", "The monthly charge is £8,400", "£8,400"),
        change("The Supplier will also clean the second floor.", "", "shall provide office cleaning", action="add"),
    ),
    "price-addendum-2": link(
        "Replaces all earlier rate cards",
        "2026-01-01",
        "1 January 2026",
        change("| Electrician | £81 |", "£81", "| Electrician | £74 |", "£74"),
    ),
    "email-change": link(
        "Agreed. 45 days it is",
        "2026-02-10",
        "10 Feb 2026",
        "<condition>starting with the March invoice</condition>",
        change("moves from 30 to 45 days", "45 days", PAYMENT, "30 days"),
    ),
    "extension-letter-2": link(
        "Your contract: Fleet Maintenance Agreement",
        "2026-09-07",
        "7 September 2026",
        change("now runs until 30 June 2031", "30 June 2031", f"{EXPIRY} 30 June 2028", "30 June 2028"),
    ),
    "termination-notice": link("The Agreement will terminate", "2026-08-31", "31 August 2026", kind="terminates"),
    "novation": link(
        "transfers all its rights and obligations",
        "2026-07-01",
        "1 July 2026",
        change(
            "Brindlemere Support Services Limited [...] references to the Incoming Party",
            "Brindlemere Support Services Limited",
            "(1) Harrowgate Facilities Limited",
            "Harrowgate Facilities Limited",
        ),
        kind="novates",
    ),
    "bound-in": link(
        "It amends the Cleaning Services Agreement",
        "2026-02-02",
        "2 February 2026",
        change("Clause 4.1 is deleted [...] £600,000", "", "The Supplier's total [...] £250,000.", action="replace"),
    ),
    "redline": link("Conformed copy", "2026-02-02", "2 February 2026", kind="supersedes"),
    "nachtrag": link(
        "Nachtrag zum Wartungsvertrag",
        "2026-01-01",
        "01.01.2026",
        change("Vergütung beträgt 2.750,00 EUR", "2.750,00 EUR", "Vergütung beträgt 2.400,00 EUR", "2.400,00 EUR"),
    ),
    "avenant": link(
        "AVENANT N° 1 AU CONTRAT",
        "2026-01-01",
        "1er janvier 2026",
        change("dans un délai de 45 jours", "45 jours", "payables dans un délai de 30 jours", "30 jours"),
    ),
    "new-edition": link("Version 3.0", "2026-01-01", "1 January 2026", kind="supersedes"),
    "shifted-numbers": link("amends the Cleaning Services Agreement", "2026-02-02", "2 February 2026", REPLACED),
    "two-copies": NONE,  # The patterns link its amendment, and only the copies are left to read.
    "price-addendum": link(
        "apply in place of those in Schedule 1",
        "2026-04-01",
        "1 April 2026",
        change("| Carpet cleaning | £590 |", "£590", "| Carpet cleaning | £540 |", "£540"),
    ),
    "extension-letter": link(
        "Extension of the Cleaning Services Agreement",
        "2026-11-23",
        "23 November 2026",
        change("will now end on 31 March 2029", "31 March 2029", f"{EXPIRY} 31 March 2027", "31 March 2027"),
    ),
}


def upload(client, collection, folder, draft):
    for name in draft["files"]:
        client.upload_file(collection, name, (folder / draft["name"] / name).read_bytes())


def has_ended(client, collection, draft):
    """Whether the old term has an end in each earlier file: that of its own words, or of the whole document."""
    for name in draft["files"][:-1] or draft["files"]:
        document = client.get_document(collection, name)
        start = document.text.index(draft["stale_quote"])
        end = start + len(draft["stale_quote"])
        wordings = (each for chunk in document.chunks for each in chunk.wordings if each.document_id == name)
        if not document.validity.ended_by and not any(x.ended_by and x.start < end and start < x.end for x in wordings):
            return False
    return True
