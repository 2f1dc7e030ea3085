"""Integer formats, rounding and overflow, as Lava's fixed-point models do them."""

from typing import Literal

import numpy as np

from neurocomp.expr import Expr, Range, clip, floor, select

SignMode = Literal["excitatory", "inhibitory", "mixed"]

WEIGHT_BITS = 8
MAX_WEIGHT = 2**WEIGHT_BITS - 1

# What may reach a neuron in one step. Far past any chip's accumulator, and small enough for
# neurons to compute in 32 bits. The verifier proves that a program stays inside it.
ACTIVATION = Range(-(2**24), 2**24, real=False)
INT32 = Range(-(2**31), 2**31 - 1, real=False)


def signed(bits: int) -> Range:
    """The symmetric range of a saturating word."""
    return Range(1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1, real=False)


def saturate(value: Expr, word: Range) -> Expr:
    return clip(value, word.low, word.high)


def int32(value: Expr) -> Expr:
    """Wrapped, as numpy's int32 does in Lava."""
    return value if value.range.fits(32) else ((value + 2**31) & (2**32 - 1)) - 2**31


def decay(value: Expr, keep: Expr, bits: int) -> Expr:
    """`value * keep / 2**bits`, rounded toward zero."""
    # Multiplying the high and low bits apart keeps both products within 32 bits.
    mask = 2**bits - 1
    low = (value & mask) * keep + select(value < 0, mask, 0)
    return (value >> bits) * keep + (low >> bits)


def round_randomly(value: Expr, random: Expr) -> Expr:
    """Round a real number up with the probability of its fraction; `random` is in [0, 1)."""
    return floor(value) + (random < value - floor(value))


def sign_mode(weights: np.ndarray) -> SignMode:
    if weights.min() >= 0:
        return "excitatory"
    return "inhibitory" if weights.max() <= 0 else "mixed"


def weight_grid(mode: SignMode, bits: int) -> tuple[int, int]:
    """The spacing of the mantissas that Lava keeps, and the largest one of either sign.

    A mixed-sign connection spends its lowest bit on the sign.
    """
    spacing = 2 ** (WEIGHT_BITS - bits + (mode == "mixed"))
    return spacing, 2**WEIGHT_BITS - spacing
