"""A model plays the reader of `dossier documents link`: `python -m benchmarks.linking DRAFTS PLAY_FOLDER`.

A real retriever and answerer run with their defaults. Requests go to PLAY_FOLDER/reader, /writer and /judge, where
three players answer them with `benchmarks/player.py`. They see what a model would, and no gold.

1. Each case of DRAFTS has its own collection, with the files under blind names. It counts when its later file is linked
   to the earlier ones, and the stale words, or their whole document, have an end. Any other link is wrong.
2. The ten separate contracts of linking.toml share a collection, in which any link is wrong. Then /answer is asked one
   question about each. An answer is right if it holds the expected value.

PLAY_FOLDER/links.jsonl and answers.jsonl keep all that the services replied.
"""

import argparse
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.answers import is_green, records, save
from benchmarks.figures import row
from benchmarks.player import Mailbox
from benchmarks.relay import PromptCache, Relay
from dossier.api import limits
from dossier.api.links import LinkResponse
from dossier.client import Client
from tests.answerer.linking.readings import has_ended
from tests.standins.messages import MessagesStandin
from tests.support.processes import ServiceProcess

PARTIES = ("Harrowgate Facilities Limited", "Pellam Foods Limited")
SEPARATE = "separate"


def written(contract: dict) -> str:
    parties = " and ".join(f'{name} (the "{role}")' for name, role in zip(PARTIES, contract["roles"], strict=True))
    clauses = [f"{n}. {caption}\n\n{n}.1 {text}" for n, (caption, text) in enumerate(contract["clauses"].items(), 1)]
    opening = f"This {contract['title']} is dated {contract['day']} and made between {parties}."
    signatures = [f"Signed for and on behalf of {name}: Director" for name in PARTIES]
    return "\n\n".join([contract["title"].upper(), opening, *clauses, *signatures])


def stored(client: Client, folder: Path, draft: dict) -> dict:
    """The case, with the ids that its files were given."""
    ids = {name: f"{len(draft['files']) - n}{Path(name).suffix}" for n, name in enumerate(draft["files"])}
    for name, own in ids.items():
        client.upload_file(draft["name"], own, (folder / draft["name"] / name).read_bytes())
    return draft | {"files": list(ids.values())}


def links_in(client: Client, collection: str) -> set[tuple[str, str]]:
    documents = client.list_documents(collection).documents
    return {(each.id, link.document_id) for each in documents for link in each.links if link.document_id}


def gold(draft: dict) -> set[tuple[str, str]]:
    *earlier, later = draft["files"]
    return {(later, each) for each in earlier or [later]}


def is_placed(client: Client, draft: dict) -> bool:
    return gold(draft) <= links_in(client, draft["name"]) and has_ended(client, draft["name"], draft)


def is_settled(client: Client, draft: dict) -> bool:
    pairs = client.list_pairs(draft["name"], state="linked").pairs
    return is_placed(client, draft) and gold(draft) <= {(each.document_id, each.target_id) for each in pairs}


def report_links(client: Client, drafts: list[dict], runs: dict[str, LinkResponse]) -> None:
    placed = [each["name"] for each in drafts if is_placed(client, each)]
    wrong = [(each["name"], link) for each in drafts for link in links_in(client, each["name"]) - gold(each)]
    row(f"Drafts linked, with the old term ended, of {len(drafts)}", len(placed), at_least=0.875 * len(drafts))
    row("  and needing no person", sum(is_settled(client, each) for each in drafts))
    row("Wrong links among the drafts", len(wrong), at_most=0)
    row("Pairs of separate contracts that were read", len(runs[SEPARATE].pairs))
    row("  left to a person", client.list_pairs(SEPARATE).matching)
    row("Links among the separate contracts", len(links_in(client, SEPARATE)), at_most=0)
    spent = sum(run.usage.input_tokens + run.usage.output_tokens for run in runs.values())
    row("Tokens a pair", spent / sum(len(run.pairs) for run in runs.values()))
    for name, run in runs.items():
        for pair in run.pairs:
            link = f"{pair.link.kind} {[each.clause for each in pair.link.changes]}" if pair.link else "no link"
            print(f"  {name}: {pair.document_id} to {pair.target_id}, {link}, {pair.state}. {pair.why or ''}")
    print(f"  Not placed: {[each['name'] for each in drafts if each['name'] not in placed]}. Wrong: {wrong}.")


def play(folder: Path, shared: Path, work: str) -> None:
    contracts = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["contracts"]
    reader, writer, judge = (Mailbox(shared / role) for role in ("reader", "writer", "judge"))
    cache = PromptCache()
    with (
        MessagesStandin(Relay(reader, cache)) as model,
        ServiceProcess("retriever", data_dir=work) as retriever,
        ServiceProcess("answerer", retriever_url=retriever.url, **model.settings) as answerer,
        ThreadPoolExecutor(20) as pool,
    ):
        client = answerer.client.with_waiting()
        drafts = [stored(client, folder, each) for each in records(folder / "drafts.jsonl")]
        client.add_documents(SEPARATE, [{"id": str(n), "text": written(each)} for n, each in enumerate(contracts, 1)])
        row("Drafts that the patterns alone settle", sum(is_settled(client, each) for each in drafts))

        names = [*(each["name"] for each in drafts), SEPARATE]
        estimated = sum(client.estimate_linking(name).input_tokens for name in names)
        runs = dict(zip(names, pool.map(client.link_documents, names), strict=True))
        reader.close()
        save(shared / "links.jsonl", [{"name": name} | run.model_dump(mode="json") for name, run in runs.items()])
        report_links(client, drafts, runs)
        row("Input tokens estimated, over those spent", estimated / sum(x.usage.input_tokens for x in runs.values()))

        def ask(contract: dict) -> dict:
            answer = client.answer(contract["question"], collections=[SEPARATE], deadline_s=limits.DEADLINE_SECONDS)
            return answer.model_dump(mode="json")

        model.script(Relay(writer, cache))
        model.judge_with(Relay(judge, cache))
        answers = list(pool.map(ask, contracts))
    writer.close()
    judge.close()
    save(shared / "answers.jsonl", answers)
    right = [answer for answer, each in zip(answers, contracts, strict=True) if each["answer"] in answer["answer"]]
    row(f"Right answers about the separate contracts, of {len(contracts)}", len(right))
    row("  that are green", sum(map(is_green, right)), at_least=len(contracts))
    for answer in (each for each in answers if each not in right or not is_green(each)):
        print(f"  {answer['status']}, {answer['support']}: {answer['answer']}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("drafts", type=Path, help="the folder that holds drafts.jsonl")
    parser.add_argument("play", type=Path, help="a new folder, to share with the players")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as data_dir:
        play(arguments.drafts, arguments.play, data_dir)
