"""Stems are stored, so every supported stemmer must give the same ones."""

from agentexperience.core.recall.summary import summary
from agentexperience.core.recall.terms import every_term, reading


def test_words_that_older_stemmers_cut_shorter_keep_their_stems():
    terms = reading("added emergency international intervals organization university").terms

    assert set(terms) == {"add", "emergenc", "internat", "interval", "organiz", "universiti"}


def test_a_summary_has_single_spaces_and_the_terms_of_its_conversation():
    text = summary("support", "Rebook\x00 my\u2028flight\n→ cheaper\u200b", " \x9f ")

    assert text == "support Rebook my flight → cheaper\u200b"
    assert every_term(text) == every_term(text[:-1]) == ["support", "rebook", "flight", "cheaper"]
