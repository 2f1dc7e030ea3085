"""Vector loops against Python, running the same text with `range`."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import neurocomp as nc
from identity import assert_identical
from neurocomp.backends.cpu.memory import aligned
from neurocomp.backends.cpu.tape import Tape
from support import needs_lava

SIZE = 70
CODE = """
total, least = 0, 5
for j in lanes(start, stop):
    k = order[j]
    wide = int64(int64(values[k]) * int64(values[j])) >> 7
    moved[j] = int32(wide & 1023) if values[j] > shift else abs(small[j]) >> 40
    scattered[k] = max(small[k], small[j & none])
    summed[order[j] >> 3] += small[j] << 2
    table[1, j] = float32(floor(float32(table[0, j] * float32(2.5)))) / float32(4)
    total += values[j] < shift
    least = min(least, small[j])
for p in singly(start, stop):
    small[order[p]] = p
for j in lanes(0, stop):
    bits[j] = values[j] > 0
results[0], results[1] = total, least
"""


class Bits:
    def __init__(self, words):
        self.words = words

    def __setitem__(self, position, value):
        self.words[position // 64] |= np.uint64(int(value) << position % 64)


@given(st.integers(0, SIZE), st.integers(0, SIZE))
def test_a_loop_means_what_it_does_in_python_and_touches_nothing_else(start, stop):
    rng = np.random.default_rng([start, stop])
    arrays = {
        "values": rng.integers(-(2**31), 2**31, SIZE, np.int32),
        "small": np.append(np.full(16, 3, np.int16), rng.integers(-999, 999, SIZE - 16, np.int16)),
        "order": rng.permutation(SIZE).astype(np.uint32),
        "table": rng.standard_normal((2, SIZE), np.float32),
        "bits": np.zeros(2, np.uint64),
    }
    arrays |= {name: np.full(SIZE, -1, np.int32) for name in ("moved", "scattered", "summed")}
    arrays["results"] = np.zeros(2, np.int64)
    ours, tape = {name: aligned(values) for name, values in arrays.items()}, Tape()
    numbers = {"start": start, "stop": stop, "shift": 17, "none": 0}
    tape.add(CODE, **ours, **numbers)
    tape.play(1, 1)
    python = {"lanes": range, "singly": range, "floor": math.floor, "float32": np.float32}
    python |= {"int32": int, "int64": int, "bits": Bits(arrays["bits"])}
    exec(CODE, arrays | numbers | python)
    for name, values in arrays.items():
        assert np.array_equal(ours[name], values), name


@needs_lava
def test_rows_are_skipped_only_where_no_weight_would_move():
    """Busy steps take whole rows and quiet ones columns, which must agree on the weights' size."""
    rng, circuit = np.random.default_rng(0), nc.Circuit()
    ends = circuit.input("x", 21), circuit.population("y", 19, nc.neurons.linear())
    weights = rng.normal(0, 0.3, (19, 21)) * (rng.random((19, 21)) < 0.1)
    circuit.connect(*ends, weights, name="w", rule=nc.rules.oja(0.05))
    x = np.float32(rng.normal(0, 0.5, (150, 1, 21)) * (rng.random((150, 1, 21)) < 0.1))
    assert_identical(nc.compile(circuit.build(), calibration=x), x, learn=True)
