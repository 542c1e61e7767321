"""A model plays the reader and the judge of a review: `python -m benchmarks.playbook DATA_FOLDER MAILBOX`.

A real retriever and answerer run the shipped playbook on contracts of `cuad/`, drawn by lot from those of 10,000 to
45,000 characters. We are the party that pays. A player answers the requests in MAILBOX with `benchmarks/player.py`.

It prints each row's cells, violations and undecided rules, each `absent` cell for which CUAD has labelled a clause, and
the estimate beside the tokens that the run took. CUAD's categories don't ask whose right a clause is, and it has none
for payment or indemnity. So read the contract before counting a cell or a violation as false.
"""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

from benchmarks.answers import records
from benchmarks.figures import row
from benchmarks.player import Mailbox
from benchmarks.relay import PromptCache, Relay
from dossier.api import limits
from dossier.api.reviews import Review
from tests.standins.messages import MessagesStandin
from tests.support.processes import ServiceProcess

PLAYBOOK = Path(__file__).parents[1] / "examples/playbooks/commercial.json"
SETS = {"tuning": slice(0, 8), "test": slice(8, 13)}
OUR_NAMES = {
    "cuad045": "The Right Solution",
    "cuad047": "Louisville Gas and Electric Company",
    "cuad028": "Synchron",
    "cuad032": "Rubio's Fresh Mexican Grill",
    "cuad026": "XLI Technologies, Inc.",
    "cuad003": "Biopure Corporation",
    "cuad018": "Diplomat Ambassador Eyewear Group",
    "cuad040": "HealthCare Capital Corp.",
    "cuad013": "ebix.com, Inc.",
    "cuad009": "American International Group, Inc.",
    "cuad043": "HealthPlan Services, Inc.",
    "cuad010": "WBLS-WLIB LLC",
    "cuad037": "Galen (Chemicals) Limited",
}
CATEGORIES = {
    "start_date": "Effective Date",
    "initial_term": "Expiration Date",
    "end_date": "Expiration Date",
    "auto_renewal": "Renewal Term",
    "renewal_term": "Renewal Term",
    "renewal_notice": "Notice Period to Terminate Renewal",
    "termination_notice": "Termination for Convenience",
    "liability_cap": "Cap on Liability",
    "exclusivity": "Exclusivity",
    "governing_law": "Governing Law",
}


def drawn(data: Path, name: str) -> list[dict]:
    corpus = sorted(records(data / "cuad/corpus.jsonl"), key=lambda each: each["_id"])
    contracts = [{"id": each["_id"], "text": each["text"]} for each in corpus if 10_000 <= len(each["text"]) <= 45_000]
    random.Random(0).shuffle(contracts)
    return contracts[SETS[name]]


def show(review: Review, data: Path) -> None:
    labels = (each["metadata"] for each in records(data / "cuad/queries.jsonl"))
    evidence = {(each["scope_doc_id"], each["category"]): each["evidence"] for each in labels}
    for contract in review.rows:
        print(f"\n{contract.key}, where we are {contract.our_role}")
        for name, cell in contract.cells.items():
            print(f"  {name:<20}{cell.status:<11}{cell.support or '':<13}{cell.words or cell.text or ''}")
            if cell.detail:
                print(f"      {cell.detail}")
            for span in evidence.get((contract.key, CATEGORIES.get(name)), []) if cell.status == "absent" else []:
                print(f"      CUAD labels: {' '.join(span['quote'].split())}")
        for violation in contract.violations:
            print(f"  Violation: {violation.name}. {violation.message}")
        for rule in contract.unchecked_rules:
            print(f"  Undecided: {rule}")


def play(options: argparse.Namespace) -> None:
    contracts, mailbox = drawn(options.data, options.set), Mailbox(options.mailbox)
    names = [OUR_NAMES[each["id"]] for each in contracts]
    request = json.loads(PLAYBOOK.read_text("utf-8")) | {"our_names": names, "deadline_s": limits.DEADLINE_SECONDS}
    relay = Relay(mailbox, PromptCache())
    with (
        tempfile.TemporaryDirectory() as folder,
        MessagesStandin(relay) as model,
        ServiceProcess("retriever", data_dir=folder) as retriever,
        ServiceProcess("answerer", retriever_url=retriever.url, **model.settings) as answerer,
    ):
        model.judge_with(relay)
        client = answerer.client
        client.add_documents("default", contracts)
        estimate, review = client.estimate_review(**request), client.create_review("Playbook", **request)
        while review.state == "running":
            time.sleep(2)
            review = client.get_review(review.id)
    mailbox.close()
    (options.mailbox / "review.json").write_text(review.model_dump_json(indent=1), "utf-8")
    show(review, options.data)
    print(f"\n{len(model.calls)} calls of the reader and {len(model.judge_calls)} of the judge")
    foreseen, spent = (each.input_tokens + each.output_tokens for each in (estimate, review.usage))
    print(f"Input tokens: {estimate.input_tokens:,} estimated, {review.usage.input_tokens:,} taken")
    print(f"Output tokens: {estimate.output_tokens:,} estimated, {review.usage.output_tokens:,} taken")
    row("The estimate's error, in per cent", 100 * abs(foreseen / spent - 1), at_most=20)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("mailbox", type=Path, help="a new folder, to share with the player")
    parser.add_argument("--set", choices=SETS, default="test")
    play(parser.parse_args())
