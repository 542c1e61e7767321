"""How well and how cheaply documents are linked: `python -m benchmarks.links FAMILIES CORPUS...`.

FAMILIES holds contracts, their amendments and `links.jsonl`. Each CORPUS is a folder with the `corpus.jsonl` of other
contracts. All go into one collection, shuffled and under blind names.

- A link is wrong unless it is labelled, or joins copies of documents whose link is. A labelled change counts as marked
  when its amendment marks a span that holds some of the labelled words.
- Growth: made-up families that all share one party and one title, linked in batches, beside a tenth as many.
- Ingestion: the CPU time of reading facts and linking, as a share of that of the whole write over HTTP.
- Search: its CPU time over HTTP, beside the same on a copy whose links were removed. The sides take turns.
"""

import argparse
import gc
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.figures import row
from dossier.client import Client
from dossier.retriever.amendments.family import Family
from dossier.retriever.amendments.member import Member
from dossier.retriever.amendments.reading import read_facts
from dossier.retriever.catalog.records import Label
from dossier.retriever.readers.text import read_text
from tests.retriever.amendments.members import amendment, contract, link_all, member

Texts = dict[str, str]
QUESTIONS = [
    "What is the minimum annual order volume?",
    "When does the term end?",
    "Who buys the ingredients and packaging?",
    "Where must notices be sent?",
    "Which law governs the agreement?",
]
BATCH = 100


def json_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def cpu(work: Callable[[], object]) -> float:
    gc.collect()
    started = time.process_time()
    work()
    return time.process_time() - started


def accuracy(texts: Texts, labels: list[dict]) -> None:
    order = random.Random(0).sample(sorted(texts), len(texts))
    members = {name: member(str(number), texts[name]) for number, name in enumerate(order)}
    families = link_all(members.values())
    prints = {each.id: each.facts.fingerprint for each in members.values()}
    gold = {(members[each["amendment"]].id, members[each["amends"]].id) for each in labels if each["amends"]}
    right = {(prints[one], prints[other]) for one, other in gold}
    made = {(own, bond) for own, family in families.items() for bond in family.bonds.get(own, ()) if bond.target}
    linked = gold & {(own, bond.target) for own, bond in made if bond.kind == "amends"}
    wrong = [
        each for each in made if each[1].kind != "amends" or (prints[each[0]], prints[each[1].target]) not in right
    ]
    changes = [(each["amendment"], change) for each in labels for change in each["changes"] if "target" in change]
    missed = [each for each in changes if not is_marked(families, members, each[0], each[1]["target"])]

    row(f"Amendments linked among {len(texts)} documents, of {len(gold)}", len(linked), at_least=0.9 * len(gold))
    row("Wrong links", len(wrong), at_most=0)
    row(f"Share marked of {len(changes)} changed clauses", 1 - len(missed) / len(changes), at_least=0.85)
    for own, _ in gold - linked:
        print(f"  Not linked: {order[int(own)]}")
    for own, bond in wrong:
        print(f"  Wrong: {order[int(own)]} {bond.kind} {order[int(bond.target)]}")
    for name, change in missed:
        print(f"  Not marked: {change['section']}, by {name}")


def is_marked(families: Mapping[str, Family], members: Mapping[str, Member], name: str, target: dict) -> bool:
    author = members[name].id
    marks = families[author].placement.marks_by.get(author, ()) if author in families else ()
    places = [mark.place for mark in marks if mark.target is members[target["doc_id"]]]
    return any(start < target["end"] and target["start"] < end for start, end in places)


def made_up(families: int) -> list[Member]:
    """One family's facts with other names and dates, since reading thousands of texts would take most of the run."""
    draw, members = random.Random(0), []
    models = member("", contract()), member("", amendment())
    for number in range(families):
        name = "".join(draw.choice("bcdfghklmnprstvz") + draw.choice("aeiou") for _ in range(5)).title()
        signed = date(2010, 1, 1) + timedelta(draw.randrange(3_650))
        for kind, model in enumerate(models):
            own, day = f"{number}-{kind}", signed + timedelta(365 * kind)
            parties = (
                each.model_copy(update={"name": each.name.replace("Birch", name)}) for each in model.facts.parties
            )
            mentions = tuple(replace(each, dates=(signed,)) for each in model.facts.mentions)
            facts = replace(model.facts, fingerprint=own, parties=tuple(parties), mentions=mentions)
            facts = replace(facts, effective_date=day, dates=(day,))
            members.append(replace(model, label=Label("c", own, "v", None, None, {}), facts=facts))
    return draw.sample(members, len(members))


def growth(families: int, rounds: int) -> None:
    sizes = [made_up(families // 10), made_up(families)]

    def mean(members: list[Member], runs: int) -> float:
        return cpu(lambda: [len(link_all(members, BATCH)) for _ in range(runs)]) / runs

    # Both sides run about as long, or the shorter would more often miss a busy moment of the machine.
    few, many = map(median, zip(*((mean(sizes[0], 10), mean(sizes[1], 1)) for _ in range(rounds)), strict=True))
    assert len({family for family in link_all(sizes[1]).values() if len(family.members) == 2}) == families
    row(f"Linking {2 * families:,} documents, {many:.2f} s; a tenth of them, {few:.3f} s", many / few, at_most=12)


def costs(texts: Texts, rounds: int) -> None:
    from dossier.retriever.app import create_app
    from dossier.retriever.models.embedder import Embedder
    from dossier.retriever.models.reranker import Reranker
    from dossier.retriever.settings import RetrieverSettings
    from tests.support.servers import Service

    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        settings = RetrieverSettings(data_dir=folder, database_url=None, chroma_url=None, api_keys=[], vllm_urls=[])
        service = Service(create_app(settings, Embedder(settings), Reranker(settings)), settings)
        running.callback(service.stop)
        client, documents = service.client, [{"id": name, "text": text} for name, text in texts.items()]
        client.add_documents("warm-up", [{"id": "start", "text": contract()}])
        whole = cpu(partial(client.add_documents, "linked", documents))
        readings, members = list(map(read_text, texts.values())), [member(*each) for each in texts.items()]
        own = cpu(lambda: (list(map(read_facts, readings)), link_all(members)))
        row(f"Ingestion, {whole:.1f} s, of which {own:.2f} s: percent added", 100 * own / (whole - own), at_most=10)

        client.add_documents("unlinked", documents)
        for name in texts:
            client.update_document("unlinked", name, links=[])
        linked, unlinked = searches(client, QUESTIONS * rounds)
        row(
            f"Search, {linked:.0f} ms, against {unlinked:.0f}: percent added", 100 * (linked / unlinked - 1), at_most=10
        )


def searches(client: Client, questions: Iterable[str]) -> list[float]:
    search = partial(client.retrieve, policy="single", cache=False)
    times = [
        [1000 * cpu(partial(search, each, collections=[side])) for side in ("linked", "unlinked")] for each in questions
    ]
    return [median(side) for side in zip(*times, strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", type=Path)
    parser.add_argument("corpus", type=Path, nargs="*")
    parser.add_argument("--only", choices=["accuracy", "growth", "costs"])
    parser.add_argument("--family", default="premier-heritage", help="the folder that is ingested and searched")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    paths = sorted(arguments.families.glob("*/*.txt"))
    real = {path.relative_to(arguments.families).as_posix(): path.read_bytes().decode() for path in paths}
    if arguments.only in (None, "accuracy"):
        others = {each["_id"]: each["text"] for path in arguments.corpus for each in json_lines(path / "corpus.jsonl")}
        accuracy(real | others, json_lines(arguments.families / "links.jsonl"))
    if arguments.only in (None, "growth"):
        growth(2_500, arguments.rounds)
    if arguments.only in (None, "costs"):
        costs({name: text for name, text in real.items() if name.startswith(arguments.family)}, arguments.rounds)
