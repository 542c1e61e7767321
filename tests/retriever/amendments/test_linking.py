import random
import tomllib
from datetime import date
from itertools import permutations
from pathlib import Path

import pytest

from dossier.retriever.amendments.linker import Linker
from dossier.retriever.amendments.terms import Terms
from tests.retriever.amendments.members import BODY, PARTIES, amendment, contract, link_all, member

DRAFTS = tomllib.loads(Path(__file__).with_name("drafts.toml").read_text())


def link(**texts):
    return link_all(member(name, text) for name, text in texts.items())


def bonds(families, name):
    return [(bond.kind, bond.target) for bond in families[name].bonds.get(name, ())] if name in families else []


def marked(families, name):
    family = families[name]
    return [family.members[name].text()[slice(*mark.place)].strip() for mark in family.placement.marks_on[name]]


@pytest.mark.parametrize(
    "text",
    [
        amendment(),
        amendment(cites="a supply agreement effective as of the 1st day of March, 2020"),
        amendment(cites="an agreement dated 03/01/2020"),
        amendment(cites='that certain Supply Agreement (the "Agreement")'),
        amendment().replace("Birch Packaging LLC", "Cedar Boxes Ltd (formerly Birch Packaging LLC)"),
        f"Amendment One to Supply Agreement, dated as of June 1, 2021, between {PARTIES}.\n\nSection 4 is deleted.",
        f"This Amendment to the Supply Agreement, dated as of June 1, 2021, is between {PARTIES}. Delete Section 4.",
        "June 1, 2021\n\nBirch Packaging LLC\n1 Main Street\n\nRe: Supply Agreement dated March 1, 2020 between Alder "
        'Foods, Inc. and Birch Packaging LLC (the "Agreement")\n\nDear Sirs:\n\nSection 4 is hereby deleted.',
        "DEED OF VARIATION\n\nDated 1 June 2021\n\nPARTIES\n\n(1) ALDER FOODS INC. of Dover (Buyer)\n\n"
        "(2) BIRCH PACKAGING LLC of Leeds (Seller)\n\nBACKGROUND\n\n(A) The Buyer and the Seller are party to a supply "
        "agreement dated 1 March 2020 (Agreement).\n\nAGREED TERMS\n\n1. Clause 4 is deleted.",
        "Change Order 3\n\nThis amends the "
        "Supply Agreement of March 1, 2020 between Alder and Birch. Delete Section 4.",
        f"FIRST AMENDMENT AGREEMENT\n\nOn March 1, 2020, {PARTIES} entered into a Supply Agreement. Delete Section 4.",
        f"AMENDMENT NO. 1 TO SUPPLY AGREEMENT\n\nMade on June 1, 2021 between {PARTIES}. Delete Section 4.",
    ],
)
def test_an_amendment_finds_its_contract_among_near_misses(text):
    families = link(
        a=text,
        base=contract(),
        other_kind=contract("Confidentiality Agreement", day="May 5, 2019"),
        other_party=contract(parties=PARTIES.replace("Birch Packaging", "Dunlin Glass")),
        later=contract(day="March 1, 2023"),
    )
    assert bonds(families, "a") == [("amends", "base")]
    assert marked(families, "base") == ["4. Liability. It is limited to $500."]


@pytest.mark.parametrize(
    "other",
    [
        contract(day="March 1, 2018"),
        contract("License Agreement"),
        contract(parties=PARTIES.replace("Birch Packaging", "Dunlin Glass")),
        contract(parties=PARTIES.replace("Birch Packaging", "Birch Timber")),
        amendment(day="March 1, 2020"),
    ],
)
def test_a_near_miss_is_no_link_when_the_contract_is_missing(other):
    assert bonds(link(a=amendment(), other=other), "a") == [("amends", None)]


@pytest.mark.parametrize("style", DRAFTS)
def test_a_whole_amendment_is_linked_dated_and_placed_and_only_to_its_own_contract(style):
    draft = DRAFTS[style]
    others = {
        "earlier": contract(day="March 1, 2018"),
        "other_kind": contract("Credit Agreement", day="May 9, 2019"),
        "other_party": contract(parties=PARTIES.replace("Birch Packaging", "Dunlin Glass")),
    }
    families = link(a=draft["text"], base=contract(), **others)

    assert bonds(families, "a") == [("amends", "base")]
    assert families["a"].members["a"].facts.effective_date == date(2021, 6, 1)
    spans = list(dict.fromkeys(marked(families, "base")))
    assert [span[: len(start)] for span, start in zip(spans, draft["marks"], strict=True)] == draft["marks"]
    assert bool(families["base"].placement.unplaced["base"]) == draft.get("unplaced", False)
    assert bonds(link(a=draft["text"], **others), "a") == [("amends", None)]


def test_scrambled_amendments_are_read_without_fault_and_every_span_is_in_the_text():
    draw, base = random.Random(0), member("base", contract())
    pieces = [line for draft in DRAFTS.values() for line in draft["text"].splitlines()]
    for _ in range(150):
        cut = [line[draw.randrange(len(line) + 1) * draw.randrange(2) :] for line in draw.sample(pieces, 12)]
        text = draw.choice(["", amendment("")]) + draw.choice([" ", "\n\n"]).join(cut)
        own = member("a", text)
        assert all(0 <= each.start < each.end <= len(text) for each in (*own.facts.instructions, *own.facts.mentions))
        for family in link_all([base, own]).values():
            assert all(mark.text for mark in family.placement.marks_by["a"])


def test_an_amendment_of_an_amendment_marks_it_and_the_clause_that_it_changed():
    first = amendment("Section 4 is replaced by: It is $9.").replace("AMENDMENT", "AMENDMENT NO. 1")
    second = amendment("Section 1 of Amendment No. 1 is deleted.", day="May 1, 2022")
    families = link(base=contract(), a=first, b=second)

    assert marked(families, "a") == ["1. Section 4 is replaced by: It is $9."]
    assert marked(families, "base") == ["4. Liability. It is limited to $500."] * 2


def test_two_contracts_that_fit_leave_the_link_in_doubt_and_both_are_warned_of():
    families = link(a=amendment(cites="a Supply Agreement"), one=contract(), two=contract(day="May 1, 2020"))
    terms = Terms(families["one"], date(2030, 1, 1), lambda _: True, True)

    assert bonds(families, "a") == [("amends", None)]
    assert ["'a'" in each.message for each in terms.doubts(families["one"].members["one"])] == [True]


def test_every_copy_of_one_text_is_amended():
    families = link(a=amendment(), one=contract(), two=contract().replace("\n\n", "\r\n\r\n"))
    assert bonds(families, "a") == [("amends", "one"), ("amends", "two")]


def test_the_order_of_uploads_and_a_removal_leave_no_trace():
    texts = {"base": contract(), "a": amendment(), "b": amendment("Section 4 is replaced by: None.", day="May 1, 2022")}
    for order in permutations([*texts, "rival"]):
        linker = Linker()
        for name in order:
            linker.add(member(name, texts.get(name) or contract(body="1. Other terms.")))
            linker.commit()
        assert bonds(linker.commit(), "a") == [("amends", None)]
        linker.remove("rival")
        families = linker.commit()
        assert {name: list(family.members) for name, family in families.items()} == {
            name: list(texts) for name in texts
        }
        assert marked(families, "a") == ["Section 4 is deleted."]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("Section 3(b) is deleted.", "(b) late sums bear interest at 4%."),
        ("Article II is deleted.", "2. Term. This Agreement runs for two years."),
        ("The Term is extended by one year.", "2. Term. This Agreement runs for two years."),
        ('The definition of "Territory" is amended to include Spain.', '"Territory" means France.'),
        ('All references to "thirty (30) days" are replaced with "ten days".', "thirty (30) days"),
        ('The section titled "Liability" is deleted.', "4. Liability. It is limited to $500."),
        ('"Territory" shall mean France and Spain.', '"Territory" means France.'),
    ],
)
def test_a_change_is_placed_however_it_points(change, words):
    assert marked(link(base=contract(), a=amendment(change)), "base") == [words]


def test_a_clause_that_is_not_there_is_not_passed_over():
    family = link(base=contract(), a=amendment("Section 19.4 is deleted."))["base"]
    assert [each.id for each in family.placement.unplaced["base"]] == ["a"]


POLICY = "# Travel Policy\n\nVersion {}. Effective date: 1 January {}. {}\n\n## 1 Fares\n\nBook early."


@pytest.mark.parametrize(
    ("words", "replaced"),
    [
        ("This policy supersedes version 2.0.", ["two"]),
        ("It replaces the Travel Policy dated 1 January 2020.", ["one"]),
        ("Supersedes: 2022 edition", ["two"]),
        ("This policy supersedes all previous versions.", ["one", "two"]),
        ("This policy does not replace earlier versions.", []),
        ("This policy supersedes any local custom.", []),
    ],
)
def test_a_policy_supersedes_the_versions_that_it_names(words, replaced):
    families = link(
        one=POLICY.format("1.0", 2020, ""),
        two=POLICY.format("2.0", 2022, ""),
        other=POLICY.format("2.0", 2022, "").replace("Travel", "Leave"),
        new=POLICY.format("3.0", 2024, words),
    )
    assert bonds(families, "new") == [("supersedes", name) for name in replaced]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            contract(
                "Amended and Restated Supply Agreement",
                "May 1, 2024",
                body="WHEREAS, the parties entered into a "
                'Supply Agreement dated March 1, 2020 (the "Original Agreement");' + BODY,
            ),
            [("supersedes", "base")],
        ),
        (contract("Amended and Restated Supply Agreement", "May 1, 2024"), [("supersedes", "base")]),
        (
            contract(
                day="May 1, 2024",
                body=f"{BODY}\n5. This Agreement supersedes the Supply Agreement dated March 1, 2020.",
            ),
            [("supersedes", "base")],
        ),
        (
            contract(
                day="May 1, 2024",
                body=f"{BODY}\n5. This Agreement supersedes all prior agreements, except the "
                "Supply Agreement dated March 1, 2020.",
            ),
            [],
        ),
        (
            f"STATEMENT OF WORK #2\n\nThis Statement of Work is made on May 1, 2024 between {PARTIES}, and is "
            "governed by the Supply Agreement dated March 1, 2020.",
            [("belongs_to", "base")],
        ),
        (f"Schedule 3 to the Supply Agreement between {PARTIES}\n\nPrices.", [("belongs_to", "base")]),
        (contract("License Agreement", body="WHEREAS, the parties have a Supply Agreement dated March 1, 2020."), []),
    ],
)
def test_other_kinds_of_link_need_words_that_say_so(text, expected):
    assert bonds(link(base=contract(), new=text), "new") == expected
