import copy
import math
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocomp as nc
from neurocomp import fixed
from neurocomp.expr import Range, const, maximum, minimum, select, substitute, symbol
from neurocomp.expr.evaluate import evaluate
from neurocomp.expr.extremes import extremes
from neurocomp.expr.nodes import from_rows, to_rows
from neurocomp.expr.polynomial import expand
from neurocomp.expr.printing import equation, numpy_source, scalar_source
from neurocomp.expr.shortcuts import shortened

A, B = symbol("a", Range(-1000, 70_000, real=False)), symbol("b", Range(-3, 9, real=False))

# Each operation on expressions, beside the same on Python's unbounded integers.
BINARY = [
    (lambda x, y: x + y,) * 2,
    (lambda x, y: x - y,) * 2,
    (lambda x, y: x * B - y, None),
    (lambda x, y: x > y, lambda x, y: int(x > y)),
    (lambda x, y: (x >> 3) + (y << 2),) * 2,
    (lambda x, y: (x & 255) * abs(y),) * 2,
    (minimum, min),
    (maximum, max),
    (lambda x, y: select(x < y, x, 7), lambda x, y: x if x < y else 7),
]


def _combine(operation, left, right):
    build, compute = operation
    if compute is None:
        return build(left[0], right[0]), lambda a, b: left[1](a, b) * b - right[1](a, b)
    return build(left[0], right[0]), lambda a, b: compute(left[1](a, b), right[1](a, b))


LEAVES = st.sampled_from([(A, lambda a, b: a), (B, lambda a, b: b)]) | st.integers(-2, 2).map(
    lambda n: (const(n), lambda a, b: n)
)
TREES = st.recursive(
    LEAVES, lambda t: st.builds(_combine, st.sampled_from(BINARY), t, t), max_leaves=5
)


@given(TREES, st.integers(-1000, 70_000), st.integers(-3, 9))
def test_values_ranges_and_stored_form_agree_with_python(tree, a, b):
    expr, compute = tree
    assert evaluate(expr, {A: a, B: b}) == compute(a, b)
    assert expr.range.low <= compute(a, b) <= expr.range.high
    assert substitute(expr, {A: const(a), B: const(b)}).is_const(compute(a, b))
    assert from_rows(to_rows(expr)) is expr


@given(TREES, st.lists(st.integers(-1000, 70_000), min_size=3, max_size=3), st.integers(-3, 9))
def test_extremes_enclose_every_value_between_the_ends(tree, values, b):
    (expr, compute), (least, a, most) = tree, sorted(values)
    ends = symbol("least", A.range), symbol("most", A.range)
    given = {ends[0]: least, ends[1]: most, B: b}
    low, high = (evaluate(end, given) for end in extremes(expr, {A: ends}))
    assert low <= compute(a, b) <= high


@given(TREES, st.integers(-1000, 70_000), st.integers(-3, 9), st.integers(0, 12))
def test_shortened_expressions_keep_their_value(tree, a, b, bits):
    expr, compute = tree
    rounded = maximum(((expr + 5 >> bits) + B) >> 3, -(2**20))
    expected = max(((compute(a, b) + 5 >> bits) + b) >> 3, -(2**20))
    assert evaluate(shortened(rounded), {A: a, B: b}) == expected


@given(st.integers(-(2**23), 2**23), st.integers(0, 4096))
def test_decay_rounds_toward_zero_in_32_bits(value, keep):
    v, k = symbol("v", Range(-(2**23), 2**23, False)), symbol("k", Range(0, 4096, False))
    decayed = fixed.decay(v, k, 12)
    assert evaluate(decayed, {v: value, k: keep}) == math.trunc(value * keep / 4096)
    assert "int64" not in scalar_source([("{}", decayed)], {v: "v", k: "k"}, "float64")


def test_a_name_never_reaches_generated_code():
    named = symbol("__import__('os')")
    targets, names = [("out = {}", named * 2.0)], {named: "p0"}
    assert "import" not in scalar_source(targets, names, "float32") + numpy_source(targets, names)


def test_copies_of_a_rule_are_equal():
    rule = nc.rules.stdp()
    assert copy.deepcopy(rule) == rule == pickle.loads(pickle.dumps(rule))


def test_stdp_prints_and_expands():
    rule = nc.rules.stdp(0.5, 0.25)
    assert equation(rule.dw) == "0.5 * (post * (x + pre)) - 0.25 * (pre * y)"
    products = {("post", "x"): 0.5, ("post", "pre"): 0.5, ("pre", "y"): -0.25}
    assert expand(rule.dw) == products


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bool(A > B), "select"),
        (lambda: A << 64, "constant from 0 to 62"),
        (lambda: symbol("real") >> 1, "takes an integer"),
        (lambda: A * A * A * A, "exceed 64 bits"),
    ],
)
def test_what_has_no_meaning_is_refused(build, message):
    with pytest.raises(nc.NeurocompError, match=message):
        build()
