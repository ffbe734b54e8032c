"""Features are packed alike however they are written, and bad ones are refused by name."""

import enum
import json
import struct
from decimal import Decimal
from types import MappingProxyType
from zlib import crc32

import numpy as np
import pytest

from slatebandit import features
from slatebandit.features import FOLDED, MOST_FEATURES, RECORD, encode, is_packed


class Device(enum.StrEnum):
    PHONE = "mobile"


def packed(value, **options):
    return encode("context", value, **options)


def test_the_stored_format_is_fixed_and_owes_nothing_to_the_process():
    device = struct.pack("<IId", crc32(b"device") & ~3, crc32(b"mobile"), 1)
    hour = struct.pack("<IId", crc32(b"hour") & ~3 | 1, 0, 14)
    assert packed({"hour": 14, "device": "mobile"}) == b"".join(sorted([device, hour]))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"a": "x", "b": 2}, MappingProxyType({"b": 2.0, "a": "x", "c": None, "d": []})),
        ({"a": ["x", "y", "x", None]}, {"a": frozenset("yx")}),
        ({"a": ["x", "y"]}, {"a": np.array(["y", "x"])}),
        ({"a": [7, 8]}, {"a": ("8", np.int32(7))}),
        ({"a": "mobile"}, {"a": [Device.PHONE]}),
        ({"a": True}, {"a": np.True_}),
        ({"a": 2.5}, {"a": Decimal("2.5")}),
        ({"a": 3}, {"a": np.array(3)}),
        ({"7": 1}, {7: np.float32(1)}),
        ({"a": np.array([0, 0.5, 1], np.float32)}, json.loads('{"a": [0, 0.5, 1]}')),
    ],
)
def test_two_spellings_of_one_context_give_the_same_bytes(one, other):
    assert packed(one) == packed(other) != b""


def test_different_features_give_different_bytes():
    values = [1, "1", True, [2], [1.0], "\ud800", ""]
    contexts = [{name: value} for name in "ab" for value in values] + [np.ones(1)]
    assert len(set(map(packed, contexts))) == len(contexts)


@pytest.mark.parametrize("value", [None, {}, "text", 7, object(), [1.0, 2.0]])
def test_anything_but_a_mapping_or_a_vector_has_no_features(value):
    assert packed(value) == b""


@pytest.mark.parametrize(
    ("value", "error", "cause"),
    [
        (float("nan"), ValueError, "holds nan; .* None"),
        (1e308, ValueError, "1e\\+308"),
        (10**400, ValueError, "huge number"),
        ([0.5, float("inf")], ValueError, "inf"),
        (np.zeros((2, 2)), ValueError, "shape"),
        (np.zeros(100_000), ValueError, "at most 65,536"),
        (list(range(100_000)), ValueError, "100,000 entries"),
        ({"age": 31}, TypeError, "flatten"),
        ([["a"]], TypeError, "flatten"),
        (["a", 0.5], TypeError, "float"),
        (b"bytes", TypeError, "bytes"),
    ],
)
def test_a_bad_feature_is_refused_by_name_or_skipped_if_lenient(value, error, cause):
    with pytest.raises(error, match=f"'bad' in the context .*{cause}"):
        packed({"good": "x", "bad": value})
    assert packed({"good": "x", "bad": value}, lenient=True) == packed({"good": "x"})


def test_too_many_features_are_refused_or_cut_if_lenient():
    context = {"words": list(range(MOST_FEATURES + 1))}
    with pytest.raises(ValueError, match="10,001 features in the context"):
        packed(context)
    assert is_packed(packed(context, lenient=True))


def test_long_vectors_are_folded_and_keep_their_angles():
    one, noise = np.random.default_rng(0).standard_normal((2, 200, 768))
    vectors = [
        [np.frombuffer(packed(row), RECORD)["value"] for row in rows] for rows in (one, one + noise)
    ]
    assert np.shape(vectors) == (2, 200, FOLDED)
    gaps = np.prod(vectors, axis=0).sum(axis=1) - (one * (one + noise)).sum(axis=1)
    assert abs(gaps.mean()) < 4 * gaps.std() / np.sqrt(200) < 768 / 10


def test_the_memory_of_hashes_is_bounded(monkeypatch):
    monkeypatch.setattr(features, "_REMEMBERED", 100)
    first = packed({"user": "0"})
    for user in range(1000):
        packed({"user": str(user), f"name{user}": 1})
    assert len(features._fields) + sum(map(len, features._fields.values())) <= 101
    assert packed({"user": "0"}) == first


def test_damaged_bytes_are_told_from_packed_ones():
    good = packed({"a": "x", "b": 1e100, "c": np.ones(3)})
    assert is_packed(good)
    assert is_packed(b"")
    assert not is_packed(good[:-1])
    assert not is_packed(good * MOST_FEATURES)
    assert not is_packed(struct.pack("<IId", 3, 0, 1))
    assert not is_packed(struct.pack("<IId", 1, 0, np.nan))
