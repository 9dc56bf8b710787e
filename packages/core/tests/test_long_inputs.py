"""The short cuts that keep long and repetitive texts quick must hide no less than the plain way."""

import pytest

from agentexperience.core.capture.marks import marks_of
from agentexperience.core.capture.prepare import PreparePolicy, Recorder
from agentexperience.core.capture.redact import Secrets
from agentexperience.core.recall.terms import reading
from agentexperience.core.record.time import Instant

SECRET = "hunter-22-of-an-earlier-turn"


def prepared(text):
    recorder = Recorder(PreparePolicy())
    recorder.watch_for(marks_of([SECRET]))
    return recorder.text(text)


@pytest.mark.parametrize("offset", [0, 1990, 3990])
@pytest.mark.parametrize("filler", [10_000, 300_000])
def test_a_marked_secret_is_hidden_wherever_a_long_text_keeps_it(offset, filler):
    edge = "." * offset

    assert "hunter" not in prepared(f"{edge} {SECRET} {'x' * filler}")
    assert "turn" not in prepared(f"{'x' * filler} {SECRET} {edge}")


@pytest.mark.parametrize("filler", [50_000, 300_000])
@pytest.mark.parametrize("removed", [f'password="{"p" * 20_000}"', f"{SECRET} " * 150])
def test_a_marked_secret_is_hidden_when_redaction_moves_it_into_view(removed, filler):
    recorder = Recorder(PreparePolicy())
    recorder.watch_for(marks_of([SECRET, "another-1"]))

    kept = recorder.text(f"{removed} another-1 {'x' * filler}")

    assert "[redacted] xxx" in kept
    assert "another" not in kept


def test_thousands_of_secrets_are_found_as_a_few_are():
    secrets = Secrets()
    secrets.add([f"v{number}" for number in range(1000, 4000)] + ["longer-one"])

    assert secrets.redact("v1000, av1001 xlonger-onex v3999") == "[redacted], av1001 x[redacted]x [redacted]"


@pytest.mark.parametrize("kept", [3, 255, 256, 257, 900])
def test_both_halves_of_a_long_secret_are_hidden(kept):
    secret = "".join(f"k{number}" for number in range(1000))
    secrets = Secrets()
    secrets.add(secret)

    assert secrets.redact(f"a {secret[:kept]} […] {secret[-kept:]} z") == "a [redacted] […] [redacted] z"


def test_an_endless_run_of_combining_marks_leaves_the_other_words():
    terms = reading("refund " + "\u0301" * 640 + "\u0316" * 640 + " café").terms

    assert (terms[0], terms[-1]) == ("refund", "café")


def test_very_wide_arguments_keep_their_start_less_a_secret_named_at_their_end():
    recorder, now = Recorder(PreparePolicy()), Instant.now()
    wide = {"items": [SECRET] * 1000} | {f"k{number}": number for number in range(1000)}
    recorder.begin("tool", wide | {"password": SECRET}, now).end(now)

    (call,) = recorder.calls(now)

    assert call.arguments == {"items": ["[redacted]"] * 50} | {f"k{number}": number for number in range(49)}
    assert {"arguments past the 50th were left out", "items past the 50th were left out"} <= {
        *recorder.changes
    }


def test_typographic_punctuation_splits_words_with_or_without_another_script():
    text = "Don\u2019t \u201cre_book\u201d seats\u2014refund S3"

    assert reading(text).terms == ("re", "book", "seat", "refund", "s3")
    assert reading(f"{text} café").terms == (*reading(text).terms, "café")
