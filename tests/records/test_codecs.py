"""The kernel against the reference, and the reference against TensorFlow, on odd wire forms."""

import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import wire
from support.judge import feature_values, plain
from support.tools import needs
from support.wire import field, varint

import nbfeed
from nbfeed.columns.convert import to_data
from nbfeed.records.codec import reference
from nbfeed.records.encodings import to_wire
from nbfeed.schema.fields import Field

many = settings(max_examples=settings().max_examples * 8)


@pytest.fixture(scope="module")
def compiled():
    return needs("nbfeed.records.codec.compiled")


def concatenated(parts, most=3):
    return st.lists(parts, max_size=most).map(b"".join)


def wrapped(number, bodies):
    return bodies.map(lambda body: field(number, body))


def examples(odd):
    """`odd` is what may turn up between any two fields."""
    number = st.integers(-(2**63), 2**63 - 1).map(varint) | st.sampled_from(
        [b"\x7f", b"\x80\x01", b"\x81\x00"]
    )
    single = st.floats(width=32).map(lambda value: struct.pack("<f", value))
    ints = concatenated(wrapped(1, concatenated(number)) | number.map(b"\x08".__add__) | odd)
    floats = concatenated(wrapped(1, concatenated(single)) | single.map(b"\x0d".__add__) | odd)
    kind = (
        wrapped(1, concatenated(wrapped(1, st.binary(max_size=3))))
        | wrapped(2, floats)
        | wrapped(3, ints)
    )
    key = wrapped(1, st.sampled_from([b"", b"a", b"b", b"cc", "é".encode(), b"k" * 200]))
    value = wrapped(2, kind | concatenated(kind | odd, 2))
    entry = st.tuples(key, value).flatmap(st.permutations).map(b"".join) | key | value
    return concatenated(wrapped(1, concatenated(wrapped(1, entry) | odd)) | odd, 2)


unknown_fields = st.sampled_from([b"\x28\x01", field(9, b"x"), b"\x3d1234", b"\x411234abcd"])
valid = examples(st.nothing()) | examples(unknown_fields)


@st.composite
def mutated(draw):
    data = bytearray(draw(valid))
    at = draw(st.integers(0, len(data)))
    data[at : at + draw(st.integers(0, 2))] = draw(st.binary(max_size=2))
    return bytes(data)


def bits(array):
    return (array.view(np.uint32) if array.dtype.kind == "f" else array).tolist()


def summary(decoded):
    columns = {
        (c.key, c.kind, c.steps is None): [
            bits(a) for a in (c.rows, c.offsets, c.values, c.value_offsets)
        ]
        for c in decoded.columns
    }
    return decoded.rows, decoded.rejected, columns


@pytest.mark.slow
@many
@given(payloads=st.lists(valid | mutated(), min_size=1, max_size=3))
def test_the_kernel_decodes_as_the_reference_does(compiled, payloads):
    for group in (payloads, *([payload] for payload in payloads)):
        data = wire.framed(*group)
        edges, _ = compiled.scan(data, 2**30)
        assert summary(compiled.decode(data, edges, 99)) == summary(
            reference.decode(data, edges, 99)
        )


def single_values(name, kind, values):
    """Records with one value each, for which the kernel has a short way."""
    entries = (field(1, name) + field(2, field(kind, field(1, value))) for value in values)
    return [field(1, field(1, entry) + field(1, field(1, b"z"))) for entry in entries]


def decodes_alike(compiled, payloads):
    data = wire.framed(*payloads)
    edges, _ = compiled.scan(data, 2**30)
    return summary(compiled.decode(data, edges, 99)) == summary(reference.decode(data, edges, 99))


@pytest.mark.parametrize("name", [b"", b"a", b"a longer name", b"k" * 112])
def test_single_values_of_every_length_decode_as_in_the_reference(compiled, name):
    small = [varint(number) for number in (0, 127, 128, 255)] * 20
    large = [varint(2**power - less) for power in range(64) for less in (0, 1)]
    for kind, values in [
        (1, [bytes(range(length)) for length in [3, *range(130), 5]]),
        (2, [struct.pack("<f", number / 3) for number in range(40)]),
        (3, [*small, b"\x81\x00", *large, varint(-1), *small]),
        (3, [*small, varint(256), b"\x01\x02", *small]),
    ]:
        assert decodes_alike(compiled, single_values(name, kind, values))


@pytest.mark.parametrize(("kind", "value"), [(1, b"text"), (2, b"1234"), (3, varint(70_000))])
def test_a_changed_byte_among_single_values_decodes_as_in_the_reference(compiled, kind, value):
    *before, last = single_values(b"name", kind, [value] * 30)
    for at, byte in enumerate(last):
        for other in {0, 0x0A, 0x12, 0x1A, byte + 1, byte ^ 0x80}:
            changed = last[:at] + bytes([other]) + last[at + 1 :]
            assert decodes_alike(compiled, [*before, changed, last]), (at, other)


@given(values=st.lists(st.integers(0, 255), min_size=1, max_size=70))
def test_packed_numbers_below_256_decode_to_themselves(compiled, values):
    data = wire.framed(*single_values(b"a", 3, [b"".join(map(varint, values))]))
    decoded = compiled.decode_if_usual(data, compiled.scan(data, 999)[0], 9)
    assert decoded.columns[0].values.tolist() == values


def test_the_kernel_itself_reads_unpacked_split_and_reordered_forms(compiled):
    split = field(3, b"\x08\x01" + field(1, b"\x02\x03") + field(1, b"") + b"\x08\x04")
    data = wire.framed(field(1, field(1, field(2, split) + field(1, b"a"))))
    (lists,) = compiled.decode_if_usual(data, compiled.scan(data, 99)[0], 9).columns
    assert (lists.key, lists.values.tolist()) == ("a", [1, 2, 3, 4])


@many
@given(payload=valid)
def test_odd_forms_read_as_in_tensorflow(tf, payload):
    theirs = tf.train.Example.FromString(payload).features.feature
    if theirs:
        wire.write("t", payload)
        (row,) = nbfeed.open_tfrecord("t").to_arrow().to_pylist()
        listed = {k: v if isinstance(v, list) else [] if v is None else [v] for k, v in row.items()}
        ours = {
            k: [v.encode() if isinstance(v, str) else v for v in vs] for k, vs in listed.items()
        }
        assert plain(ours) == plain({key: feature_values(f) or [] for key, f in theirs.items()})


@given(
    payloads=st.lists(st.binary(max_size=40), max_size=4),
    at=st.integers(0, 200),
    patch=st.binary(max_size=2),
    limit=st.integers(20, 50),
)
def test_both_codecs_scan_alike(compiled, payloads, at, patch, limit):
    whole = wire.framed(*payloads)
    for data in (whole, whole[:at], whole[:at] + patch + whole[at + 1 :]):
        assert plain(compiled.scan(data, limit)) == plain(reference.scan(data, limit))


@given(data=st.binary(max_size=70))
def test_the_portable_checksum_is_crc32c(data):
    kernel = needs("nbfeed.records._kernel")
    assert kernel.portable_crc32c(b"123456789") == 0xE3069283
    assert kernel.portable_crc32c(data) == wire.crc32c(data)


@pytest.mark.parametrize(
    "column",
    [
        (b"k", 3, 8, np.zeros(1, np.int64), None, None, 1, None, None),
        (b"k", 3, 8, np.zeros(2, np.int64), None, np.array([0, 2, 1]), 1, None, None),
        (b"k", 1, 1, b"ab", np.array([0, 1, 3]), None, 1, None, None),
        (b"k", 2, 4, np.zeros(2, np.float32), None, None, 1, b"\1", None),
        (b"k", 0, 0, b"", None, None, 0, None, None),
        (b"k", 3, 8, np.zeros(2, np.int64), None, None, 1, None, np.array([0, 2, 3])),
        (b"k", 3, 8, np.zeros(2, np.int64), None, None, 1, None, np.array([0, 2, 1])),
        (b"k", 3, 8, np.zeros(2, np.int64), None, np.array([0, 2]), 1, None, np.array([0, 1, 2])),
    ],
)
def test_the_kernel_refuses_buffers_that_do_not_fit(column):
    with pytest.raises(ValueError, match="do not fit"):
        needs("nbfeed.records._kernel").encode((column,), 2, bytearray)


def test_both_codecs_agree_at_every_size_of_key_and_value(compiled):
    sizes = [*range(140), 383, 384, 385, 1200, 16_380, 16_384]
    numbers = [sign * (2**bits - less) for bits in range(63) for less in (0, 1) for sign in (1, -1)]
    random = np.random.default_rng(0)
    for key in ("k", "k" * 38, "k" * 39, "k" * 200):
        for column in (
            [random.bytes(n) for n in sizes],
            [random.integers(0, 256, n) for n in sizes],
            numbers,
        ):
            chunk = to_data(column, key).chunk(slice(0, len(column)))
            data = reference.encode([to_wire(Field(key, chunk.type), chunk)], len(column))
            assert compiled.encode([to_wire(Field(key, chunk.type), chunk)], len(column)) == data
            edges, _ = compiled.scan(data, 2**30)
            assert summary(compiled.decode_if_usual(data, edges, 1)) == summary(
                reference.decode(data, edges, 1)
            )
            assert len(edges) == len(column) + 1


def test_a_misspelt_codec_is_refused(monkeypatch):
    monkeypatch.setenv("NBFEED_CODEC", "fast")
    with pytest.raises(ValueError, match="'kernel' or 'reference'"):
        nbfeed.write_tfrecord("t", {"a": [1]})


def test_the_kernel_refuses_too_little_room():
    with pytest.raises(ValueError, match="too small"):
        needs("nbfeed.records._kernel").encode((), 2, lambda size: bytearray(size - 1))


def test_both_codecs_copy_ranges_into_their_places(compiled):
    data, into = memoryview(b"0123456789"), np.zeros(7, np.uint8)
    for codec in (compiled, reference):
        into[:] = 0
        codec.copy_ranges(data, np.array([[0, 2, 3], [2, 4, 5], [4, 7, 0]]), into)
        assert into.tobytes() == b"4560123"
    for outside in ([0, 3, 5], [0, 1, -1], [2, 1, 0], [-1, 1, 0], [8, 11, 0]):
        with pytest.raises(ValueError, match="do not fit"):
            compiled.copy_ranges(data, np.array([outside]), into)


def test_both_codecs_read_ranges_into_their_places(compiled):
    Path("t").write_bytes(b"0123456789")
    with open("t", "rb", buffering=0) as file:
        for codec in (compiled, reference):
            into = np.zeros(7, np.uint8)
            assert codec.read_ranges(file, np.array([[0, 2, 3], [2, 4, 5], [4, 7, 0]]), into)
            assert into.tobytes() == b"4560123"
            assert not codec.read_ranges(file, np.array([[8, 11, 0]]), into)
        for outside in ([0, 3, 5], [0, 1, -1], [2, 1, 0], [-1, 1, 0]):
            with pytest.raises(ValueError, match="do not fit"):
                compiled.read_ranges(file, np.array([outside]), into)
