"""The targets of tools/fuzz, on seeded mutations of their sound inputs."""

import random
import re

import pytest

from reliability import targets

ODD_VALUES = [
    b"0",
    b"-1",
    b"1e999",
    b"NaN",
    b"9" * 30,
    b"9" * 400,
    b"4097",
    b"null",
    b"true",
    b'""',
    b"[]",
    b"{}",
]


def mutated(seed, draw):
    data = seed
    for _ in range(draw.choice([0, 1, 1, 2, 5])):
        at, values = draw.randrange(len(data) + 1), list(re.finditer(rb"(?<=[:,\[ ])[-\w.]+", data))
        if values and draw.random() < 0.6:
            (start, end), new = draw.choice(values).span(), draw.choice(ODD_VALUES)
        else:
            start, end, new = at, at + draw.choice([0, 1, 1, 9]), draw.randbytes(draw.choice([0, 1, 1, 3]))
        data = data[:start] + new + data[end:]
    return data


@pytest.mark.parametrize("name", targets.TARGETS)
def test_no_mutation_of_a_sound_input_breaks_a_parser(name):
    draw, seeds = random.Random(0), targets.seeds(name)
    for _ in range(200):
        targets.TARGETS[name](mutated(draw.choice(seeds), draw))
