"""Sealed values, wrapped keys and the keyed hash are the contract's, byte for byte."""

import base64
import hashlib
import pickle
import subprocess
import sys
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agentexperience.core import Scope
from agentexperience.core.errors import UsageError
from agentexperience.core.governance.lifecycle import SEALED_PREFIX
from agentexperience.postgres.sealing import DataKey, KekRing, KeyRef, LocalKek, SealError, Wrapped, cipher
from agentexperience.postgres.sealing.cipher import Column, framed

R = KeyRef(UUID("11111111-2222-3333-4444-555555555555"), Scope("tenant-1", "app-1", "project-1"))
D = bytes(range(32))
K = bytes(3 * i + 1 for i in range(32))
KEY = DataKey(R, D)
SEALED = "aexp-sealed:v1:AAECAwQFBgcICQoLKGkguYdDDH3OSpN6MYTIVXXX"
WRAPPED = "AAECAwQFBgcICQoLcQF8+7RD2oB70XSXPo1IP0Xvscc5ht8Pl4zHSFfJUuGPtfx0tLGk+8GDIxzH2iw7"


@pytest.fixture
def counting_nonce(monkeypatch):
    monkeypatch.setattr(cipher.os, "urandom", lambda size: bytes(range(size)))


def test_the_sealing_vector(counting_nonce):
    assert KEY.seal("ok", Column.PAYLOAD) == SEALED
    assert KEY.open(SEALED, Column.PAYLOAD) == "ok"


async def test_the_wrapping_vector(counting_nonce):
    ring, wrapped = KekRing(LocalKek("kek-1", K)), Wrapped("kek-1", base64.b64decode(WRAPPED))

    assert await ring.wrap(KEY) == wrapped
    assert (await ring.unwrap(R, wrapped)).reveal() == D


def test_the_keyed_hash_vector():
    content_hash = hashlib.sha256(b"model\x1fsummary").hexdigest()

    assert content_hash == "ec29a170c3a8767ff1486b8ea0a5e2f525fc509d84bc35944ed2d0992f65728e"
    assert KEY.keyed_hash(content_hash) == "keyed:iKrEpGbw9pB9ljPjqM0UNLHFJkpi3WByd2mmXRhZqpA="


@given(st.text(), st.sampled_from(Column), st.uuids())
def test_any_text_comes_back_and_never_seals_the_same_way_twice(text, column, row):
    first, second = KEY.seal(text, column, row), KEY.seal(text, column, row)

    assert first != second
    assert KEY.open(first, column, row) == KEY.open(second, column, row) == text


@given(st.integers(0, 29), st.integers(1, 255))
def test_any_changed_byte_is_noticed(position, flip):
    data = bytearray(base64.b64decode(SEALED.removeprefix(SEALED_PREFIX)))
    data[position] ^= flip

    with pytest.raises(SealError):
        KEY.open(SEALED_PREFIX + base64.b64encode(data).decode(), Column.PAYLOAD)


@given(
    st.text()
    | st.text().map(SEALED_PREFIX.__add__)
    | st.integers(0, len(SEALED) - 1).map(lambda n: SEALED[:n])
)
def test_anything_else_raises_the_one_error(value):
    with pytest.raises(SealError):
        KEY.open(value, Column.PAYLOAD)


@given(st.lists(st.lists(st.sampled_from([None, "", "a", "aa", "\0"]), max_size=3).map(tuple), unique=True))
def test_different_fields_frame_differently(lists):
    assert len({framed(*parts) for parts in lists}) == len(lists)


def test_a_value_opens_nowhere_else():
    others = [R._replace(scope=replace(R.scope, **{name: "x"})) for name in Scope.__struct_fields__]
    places = [(DataKey(ref, D), Column.PAYLOAD) for ref in (*others, R._replace(id=UUID(int=1)))]
    places += [(DataKey(R, K), Column.PAYLOAD), (KEY, Column.EVENT_REASON), (KEY, Column.PAYLOAD, R.id)]

    for key, *place in places:
        with pytest.raises(SealError):
            key.open(SEALED, *place)


def test_keys_show_nowhere():
    shown = [repr(KEY), repr(LocalKek("a", K)), repr(Wrapped("a", D))]

    assert shown == ["<DataKey>", "<LocalKek 'a'>", "<Wrapped under 'a'>"]
    with pytest.raises(TypeError):
        pickle.dumps(KEY)


@pytest.mark.parametrize("key", [b"", bytes(16), bytes(33), "k" * 32, None])
def test_a_kek_is_32_bytes(key):
    with pytest.raises(UsageError, match="32 bytes"):
        LocalKek("a", key)


def test_without_cryptography_the_store_imports_and_sealing_names_the_extra():
    program = """
import sys
sys.modules["cryptography"] = None
from agentexperience.postgres import PostgresStore
from agentexperience.postgres.sealing import LocalKek
print(type(PostgresStore("postgresql:///unused")).__name__)
LocalKek("a", bytes(32))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert done.stdout == "PostgresStore\n"
    assert 'pip install ".[sealing]"' in done.stderr.splitlines()[-1]
