import pytest

from dossier.text.words import word_search


@pytest.mark.parametrize(
    ("search", "text"),
    [
        ("zoe", "Zoë Ltd"),
        ("élan", "ÉLAN SA"),
        ("Élan", "elan.pdf"),
        ("élan", "E\u0301lan.pdf"),
        ("lodz orsted", "Ørsted, Łódź"),
        ("strasse", "Hauptstraße"),
        ("isbank", "İşbank"),
        ("l'oreal", "L’Oréal"),
        ("αθηνα", "ΑΘΉΝΑ"),
        ("契約", "売買契約書"),
    ],
)
def test_a_search_is_blind_to_case_and_accents(search, text):
    assert word_search(search)(text)


def test_a_search_needs_every_word():
    assert not word_search("zoe lease")("Zoë Ltd")
