"""TFRecord bytes built by hand from the format's description, with none of nbfeed's code."""

import struct
from pathlib import Path


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def masked(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + masked(packed)


def framed(*payloads):
    return b"".join(header(len(payload)) + payload + masked(payload) for payload in payloads)


def varint(value):
    value, out = value % 2**64, b""
    while value > 127:
        out, value = out + bytes([value & 127 | 128]), value >> 7
    return out + bytes([value])


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def ints(*values):
    return field(3, field(1, b"".join(map(varint, values))) if values else b"")


def floats(*values):
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def strings(*values):
    return field(1, b"".join(field(1, value) for value in values))


def entry(key, value):
    return field(1, field(1, key.encode()) + field(2, value))


def example(**features):
    return field(1, b"".join(entry(key, value) for key, value in features.items()))


def feature_lists(**lists):
    entries = (entry(key, b"".join(field(1, s) for s in steps)) for key, steps in lists.items())
    return field(2, b"".join(entries))


def write(path, *payloads):
    Path(path).write_bytes(framed(*payloads))
    return path
