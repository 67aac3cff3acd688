"""CatBoost knows a category by CityHash64 1.0.2, a hash by Geoff Pike and Jyrki Alakuijala."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hornbeam.formats.exporters.programs.python_parts.inputs import read_text

PRIMES = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F, 0xC949D7C7509E6557


def word_at(text: bytes, at: int, size: int = 8) -> int:
    return int.from_bytes(text[at:][:size], "little")


def rotated(value: int, bits: int) -> int:
    """Only this and `mixed` look at high bits, so other results need not be cut to 64."""
    return (value % 2**64 >> bits | value << 64 - bits) % 2**64


def mixed(value: int) -> int:
    return value % 2**64 ^ value % 2**64 >> 47


def hash_pair(first: int, second: int) -> int:
    factor = 0x9DDFEA08EB382D69
    return mixed((second ^ mixed((first ^ second) * factor)) * factor) * factor


def hash_half(text: bytes, middle: int, start: int, last: int) -> tuple[int, int]:
    partial = start + word_at(text, middle)
    total = partial + word_at(text, middle + 8)
    turns = rotated(start + last, 52), rotated(total, 31), rotated(start, 37), rotated(partial, 7)
    return total + last, sum(turns)


def hash_block(block: bytes, first: int, second: int) -> tuple[int, int]:
    start, last = first + word_at(block, 0), word_at(block, 24)
    total = start + word_at(block, 8) + word_at(block, 16)
    return (total + last) % 2**64, rotated(second + start + last, 21) + rotated(total, 44) + start


def hash_long(text: bytes) -> int:
    prime, y = PRIMES[1], word_at(text, -16) ^ PRIMES[1]
    v = hash_block(text[-64:], len(text), y)
    w = hash_block(text[-32:], len(text) * prime, PRIMES[0])
    z = (word_at(text, -56) ^ PRIMES[0]) + mixed(v[1]) * prime
    x, y = rotated(z + word_at(text, 0), 39) * prime, rotated(y, 33) * prime
    for block in (text[at : at + 64] for at in range(0, len(text) - 64, 64)):
        x, z = rotated(z ^ w[0], 33), rotated(x + y + v[0] + word_at(block, 16), 37) * prime ^ w[1]
        y = rotated(y + v[1] + word_at(block, 48), 42) * prime ^ v[0]
        v = hash_block(block, v[1] * prime % 2**64, z + w[0])
        w = hash_block(block[32:], (x + w[1]) % 2**64, y)
    return hash_pair(hash_pair(v[0], w[0]) + mixed(y) * prime + z, hash_pair(v[1], w[1]) + x)


def city_hash(text: bytes) -> int:
    length, first, last = len(text), word_at(text, 0), word_at(text, -8)
    if length > 64:
        return hash_long(text)
    if length > 32:
        v = hash_half(text, 8, first + (length + word_at(text, -16)) * PRIMES[0], word_at(text, 24))
        w = hash_half(text, -24, word_at(text, 16) + word_at(text, -32), last)
        both = mixed((v[0] + w[1]) * PRIMES[2] + (w[0] + v[1]) * PRIMES[0])
        return mixed(both * PRIMES[0] + v[1]) * PRIMES[2]
    if length > 16:
        a, b, c = first * PRIMES[1], word_at(text, 8), last * PRIMES[2]
        low = rotated(a - b, 43) + rotated(c, 30) + word_at(text, -16) * PRIMES[0]
        return hash_pair(low, a + rotated(b ^ PRIMES[3], 20) - c + length)
    if length > 8:
        return hash_pair(first, rotated(last + length, length)) ^ last
    if length >= 4:
        return hash_pair(length + (word_at(text, 0, 4) << 3), word_at(text, -4))
    if length == 0:
        return PRIMES[2]
    low, high = text[0] + 256 * text[length // 2], length + 4 * text[-1]
    return mixed(low * PRIMES[2] ^ high * PRIMES[3]) * PRIMES[2]


def read_hash(row: Sequence[Any], at: int, replacements: Mapping[str, str]) -> int:
    """The low 32 bits, as a signed number."""
    text = read_text(row, at) or ""
    return (
        city_hash(replacements.get(text, text).encode(errors="replace")) + 2**31
    ) % 2**32 - 2**31
