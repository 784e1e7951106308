"""The fuzzers' properties, on seeded mutations. scripts/fuzz.py searches much further."""

import random

import pytest
from fuzzing import HARNESSES

pytestmark = pytest.mark.interpreter

ROUNDS = 300
SPLINTERS = (b"\0", b"\xff" * 8, b"\xff\xff\xff\x7f", b'"', b"'", b"\n", b"\r", b"{", b"[", b"\\")
SPLINTERS += (b"$", b"*", b"-", b"0", b"9" * 5000, b"\\ud800", b"\\u0000", b"\x1b[", "²".encode())


def mutated(seeds, chance):
    data = bytearray(chance.choice(seeds))
    for _ in range(chance.choice((1, 1, 2, 6))):
        at, other = chance.randrange(len(data) + 1), chance.choice(seeds)
        borrowed = other[chance.randrange(len(other)) :][: chance.randrange(80)]
        new = chance.choice((chance.randbytes(1), chance.choice(SPLINTERS), borrowed, b""))
        data[at : at + chance.choice((0, len(new), len(new), 4, len(data)))] = new
    return bytes(data)


@pytest.mark.parametrize("name", HARNESSES)
def test_damaged_input_is_understood_or_refused(name, tmp_path):
    harness, chance = HARNESSES[name], random.Random(name)
    seeds = harness.seeds()
    understood = sum(harness.check(mutated(seeds, chance), tmp_path) for _ in range(ROUNDS))
    assert understood >= ROUNDS // 20  # or else only the first lines of the parser were tried
