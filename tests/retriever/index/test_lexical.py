import unicodedata

import pytest

from dossier.retriever.index.lexical import MOST_WAITING_CHUNKS
from tests.retriever.index.indexes import positions, scope_in, snapshot_of


def best(texts, query):
    return [chunk.text for chunk in scope_in(snapshot_of(texts)).lexical(query, 1)]


def test_an_id_ranks_first_among_fifty_like_it():
    texts = [f"Ticket PPR-{number} is about the printer." for number in range(9050, 9100)]
    decoys = ["PPR-1000 costs 9087.", "XYZ-9087 PPR"]

    assert best(decoys + texts, "What is PPR-9087 about?") == ["Ticket PPR-9087 is about the printer."]


@pytest.mark.parametrize("clause", ["12.3(b)", "12.3(a)", "3.12(b)", "2.3(b)"])
def test_a_clause_number_ranks_first_among_other_clauses(clause):
    numbers = [f"{major}.{minor}({letter})" for major in (2, 3, 12) for minor in (2, 3, 12) for letter in "abc"]
    texts = [f"{number} The supplier gives a notice within 12 days, in 3 copies." for number in numbers]

    assert best(texts, f"clause {clause}")[0].startswith(f"{clause} ")


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("任何一方可以提前三十天书面通知终止本合同", "终止"),
        ("本契約はいつでも解約できます", "解約"),
        ("계약을해지할수있습니다", "해지"),
        ("ผู้เช่าสามารถยกเลิกสัญญาได้", "สัญญา"),
        ("型号PPR-9087的说明", "PPR-9087"),
        ("La résiliation du contrat", "resiliation"),
        ("La resiliation du contrat", "RÉSILIATION"),
        (unicodedata.normalize("NFD", "La résiliation du contrat"), "résiliation"),
        ("Η καταγγελία της σύμβασης", "ΚΑΤΑΓΓΕΛΙΑ"),
        ("The agreement was terminated", "terminating"),
        ("Con\ufb01den\u00adtial material", "confidential"),
        ("Widget™ support", "widget"),
        ("Ｍｏｄｅｌ ＡＢ１２", "ab12"),
        ("See 12.3(b)(ii) below", "12.3"),
        ("Frau Bär verwaltet es", "Baer"),
        ("Herr Mueller verwaltet es", "Müller"),
        ("Die Gebäudehaftpflichtversicherung", "Haftpflicht"),
        ("يلتزم المستـــأجر بالدفع", "المستاجر"),
        ("应当承担违\n约责任", "违约"),
        ("To be or not to be", "to be"),
    ],
)
def test_a_word_is_found_however_it_is_written(text, query):
    assert best(["止于至善终于完成", "Some other words", text], query) == [text]


@pytest.mark.parametrize(
    "query", ["", "?!", 'a" AND (', "text:[1 TO", "\ud800", "x" * 8000, " ".join(map(str, range(1500)))]
)
def test_no_query_is_a_syntax_error(query):
    assert best(["Payment terms."], query) == []


@pytest.mark.parametrize("only", [range(90, 100), range(40, 100), [99], []])
def test_better_hits_outside_the_scope_do_not_crowd_out_those_inside(only):
    snapshot = snapshot_of(["notice notice notice"] * 40 + [f"notice {'word ' * n}" for n in range(60)])
    scope = scope_in(snapshot, only)

    first = scope.lexical("notice", 2)

    assert positions(first) == list(only)[:2]
    assert positions(scope.lexical("notice", 2, {chunk.id for chunk in first})) == list(only)[2:4]


@pytest.mark.parametrize("only", [range(100), range(0, 100, 2), range(0, 100, 10)])
@pytest.mark.parametrize("seen", [slice(0), slice(7), slice(40), slice(4, None), slice(None)])
def test_excluded_hits_make_way_for_the_next_best_wherever_they_rank(only, seen):
    scope = scope_in(snapshot_of([f"notice {'word ' * n}" for n in range(100)]), only)
    ranking = scope.lexical("notice", 100)
    excluded = {chunk.id for chunk in ranking[seen]}

    hits = scope.lexical_scored("notice", 3, excluded)

    assert hits == [hit for hit in scope.lexical_scored("notice", 100) if hit[0].id not in excluded][:3]


@pytest.mark.parametrize("query", ["1250000", "$1,250,000", "1.250.000"])
@pytest.mark.parametrize("amount", ["1250000", "1,250,000.00", "1.250.000,00", "12,50,000", "1'250'000", "1 250 000"])
def test_an_amount_is_found_however_its_digits_are_grouped(amount, query):
    texts = ["A cap of $125,000.", "A cap of $11,250,000.", "Of 1 cap, 250 or 000.", f"A cap of ${amount} in all."]

    assert best(texts, query) == texts[-1:]


def test_a_word_that_the_query_repeats_weighs_more():
    assert best(["The bonus.", "The notice."], "bonus notice, any notice") == ["The notice."]


def test_titles_are_searched_apart_from_text():
    snapshot = snapshot_of(["Acme Acme Acme", "Terms.", "Terms."], titles=["Bolt", "Acme Holdings Ltd", "Acme"])

    assert positions(scope_in(snapshot).titled("Acme", 5)) == [2, 1]
    assert positions(scope_in(snapshot, [0, 1]).titled("Acme", 5)) == [1]


def test_a_rare_term_weighs_more_than_a_common_one():
    weights = scope_in(snapshot_of(["fee bonus", "fee", "fee"])).idf(["fee", "bonus"])

    assert weights["bonus"] > weights["fee"] > 0


def test_within_a_few_documents_their_own_subject_weighs_little():
    snapshot = snapshot_of(["pump fee", "pump", "pump", *["fee"] * 30])

    everywhere, within = (scope.idf(["fee", "pump"]) for scope in (scope_in(snapshot), scope_in(snapshot, [0, 1, 2])))

    assert everywhere["pump"] > everywhere["fee"]
    assert within["fee"] > within["pump"]


@pytest.mark.parametrize("query", ["bonus notice", "PPR-9087 bonus"])
def test_another_collection_changes_no_score(query):
    texts = ["bonus paid yearly", "notice given early and in writing", "notice sent late", "PPR-9087 notice"]
    alone = scope_in(snapshot_of(texts))
    beside = scope_in(snapshot_of(texts, elsewhere=[f"bonus PPR-9087 {'word ' * 200}"] * 50))

    assert beside.lexical_scored(query, 4) == alone.lexical_scored(query, 4)
    assert beside.idf(["bonus", "notic"]) == alone.idf(["bonus", "notic"])


@pytest.mark.parametrize("query", ["bonus notice", "PPR-9087 notice"])
@pytest.mark.parametrize("only", [None, [0, 1, 3, 40, 41]])
def test_collections_searched_together_score_as_one_would(query, only):
    texts = ["bonus paid yearly", "notice sent late", "notice PPR 9087"]
    others = ["bonus bonus bonus", *["notice given early"] * 40]
    together = scope_in(snapshot_of(texts, elsewhere=others), only, collections=["default", "other"])
    one = scope_in(snapshot_of(texts + others), only)

    hits, expected = together.lexical_scored(query, 3), one.lexical_scored(query, 3)

    assert positions(chunk for chunk, _ in hits) == positions(chunk for chunk, _ in expected)
    assert [score for _, score in hits] == pytest.approx([score for _, score in expected], rel=1e-4)


def test_a_collection_too_large_to_wait_for_its_commit_is_indexed_whole():
    count = MOST_WAITING_CHUNKS + 2
    scope = scope_in(snapshot_of(["notice"] * count, elsewhere=["notice"]))

    assert positions(scope.lexical("notice", 2 * count)) == list(range(count))
