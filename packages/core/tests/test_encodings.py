import pickle
from datetime import UTC, datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Decimal
from uuid import RFC_4122, UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core.errors import FormatError
from agentexperience.core.identity import Scope
from agentexperience.core.record import ids
from agentexperience.core.record.numbers import fixed, shortest
from agentexperience.core.record.time import Duration, Instant


@given(st.datetimes(timezones=st.just(UTC)), st.integers(0, 9))
def test_an_instant_keeps_its_seventh_digit(moment, digit):
    instant = Instant(Instant.of(moment) + digit)

    assert Instant.parse(f"{instant}") == instant
    assert datetime.fromisoformat(str(instant)) == moment
    assert not str(instant).partition(".")[2].endswith("0+00:00")


@given(st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1)), st.integers(-840, 840))
def test_an_offset_is_converted_to_utc(moment, minutes):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=minutes)))

    assert Instant.parse(moment.isoformat()) == Instant.of(moment)


@pytest.mark.parametrize(
    "text",
    [
        "2026-01-01T00:00:00",
        "2026-01-01T00:00:00Z\n",
        "2026-01-01T00:00:00.Z",
        "２０２６-01-01T00:00:00Z",
        "2026-04-31T00:00:00Z",
        "0001-01-01T00:00:00+00:01",
        "9999-12-31T23:59:59-00:01",
    ],
)
def test_a_malformed_instant_is_refused(text):
    with pytest.raises(FormatError):
        Instant.parse(text)


@given(st.integers(-(2**63), 2**63 - 1))
def test_a_duration_survives_a_round_trip(ticks):
    assert Duration.parse(str(Duration(ticks))) == ticks


@pytest.mark.parametrize(
    ("ticks", "text"),
    [(0, "00:00:00"), (1, "00:00:00.0000001"), (-1, "-00:00:00.0000001"), (864 * 10**9, "1.00:00:00")],
)
def test_a_duration_shows_days_and_decimals_only_when_it_has_them(ticks, text):
    assert str(Duration(ticks)) == text


@pytest.mark.parametrize("text", ["10675199.02:48:05.4775808", "00:00", "+00:00:01", "00:00:01.", "PT3S"])
def test_a_malformed_duration_is_refused(text):
    with pytest.raises(FormatError):
        Duration.parse(text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (100.0, "100"),
        (-0.0, "0"),
        (1e-4, "0.0001"),
        (1e-5, "1E-05"),
        (-1.25e16, "-12500000000000000"),
        (1e17, "1E+17"),
        (1.5e300, "1.5E+300"),
    ],
)
def test_the_shortest_form_switches_to_an_exponent_where_dotnet_does(value, text):
    assert shortest(value) == text


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_the_shortest_form_reads_back(value):
    assert float(shortest(value)) == value


def test_fixed_decimals_round_half_away_from_zero_after_fifteen_digits():
    values = [0.8374999999999999, 0.75 * 0.35, -0.0625, 0.9996, float("nan")]

    assert [fixed(value, 3) for value in values] == ["0.838", "0.263", "-0.063", "1.000", "(unavailable)"]


@given(st.floats(0, 1e20), st.integers(0, 3))
def test_fixed_decimals_agree_with_decimal_arithmetic(value, places):
    wanted = Decimal(f"{value:.14e}").quantize(Decimal(10) ** -places, ROUND_HALF_UP)

    assert fixed(value, places) == f"{wanted:f}"


def test_new_ids_are_ordinary_random_uuids():
    made = {ids.new_id() for _ in range(200)}

    assert len(made) == 200
    assert {(each.version, each.variant) for each in made} == {(4, RFC_4122)}
    assert pickle.loads(pickle.dumps(made)) == {UUID(str(each)) for each in made}


@given(st.uuids())
def test_derived_ids_differ_by_purpose_and_scope(run):
    scopes = [Scope("ab", "c", "p"), Scope("a", "bc", "p"), Scope("a", "bc", "p", user="u")]
    derived = {derive(run, scope) for derive in (ids.experience_id, ids.initial_event_id) for scope in scopes}
    derived.add(ids.reflection_id(run))

    assert len(derived) == 7
    assert {each.version for each in derived} == {8}


def test_scope_bytes_join_surrogate_pairs_and_replace_lone_ones():
    assert ids.scope_bytes([None, "", "é"]) == b"\0" + b"\1\0\0\0\0" + b"\1\0\0\0\2\xc3\xa9"
    assert ids.scope_bytes(["\ud83c\ud83c\udf70\ud800x"]) == ids.scope_bytes(["\ufffd🍰\ufffdx"])
