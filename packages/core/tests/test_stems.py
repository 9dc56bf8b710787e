"""Stems are stored, so every supported stemmer must give the same ones."""

from agentexperience.core.recall.terms import reading


def test_words_that_older_stemmers_cut_shorter_keep_their_stems():
    terms = reading("added emergency international intervals organization university").terms

    assert set(terms) == {"add", "emergenc", "internat", "interval", "organiz", "universiti"}
