"""Where a plastic connection's integers lie among the model's weights."""

import math
from dataclasses import dataclass

import numpy as np

from neurocomp.errors import UnsupportedError
from neurocomp.fixed import MAX_WEIGHT, sign_mode, weight_grid


@dataclass(frozen=True)
class PlasticGrid:
    """A weight is `(mantissa + offset * 2**offset_exponent) * step`.

    Lava's engine clips only at the ends of a sign mode's range, so those ends must be the rule's
    bounds. Where neither bound is zero, a static connection beside the plastic one adds the
    offset. That also avoids mixed-sign learning, whose weights lose a bit when Lava loads them.
    """

    ends: tuple[int, int]  # of the mantissas
    step: float
    offset: int = 0
    offset_exponent: int = 0
    spacing: int = 1

    @classmethod
    def between(cls, low: float, high: float) -> "PlasticGrid":
        """The widest within the bounds, for Lava's engine."""
        if -low > high:
            mirror = cls.between(-high, -low)
            return cls((-MAX_WEIGHT, 0), mirror.step, -mirror.offset, mirror.offset_exponent)
        wanted = MAX_WEIGHT * low / (high - low)
        # Whole steps at least: zero stays on the grid, and the offset's sum needs no rounding.
        exponent = max(0, math.ceil(math.log2(abs(wanted) / MAX_WEIGHT))) if wanted else 0
        offset = math.ceil(wanted / 2.0**exponent - 1e-9)  # up, to stay within the lower bound
        return cls((0, MAX_WEIGHT), high / (MAX_WEIGHT + offset * 2.0**exponent), offset, exponent)

    @classmethod
    def within(cls, low: float, high: float, bits: int, sibling: float | None) -> "PlasticGrid":
        """For a generated rule, which clips where it likes. With a `sibling`, the two steps differ
        by a power of two, as those of one neuron's connections must."""
        spacing, largest = weight_grid(sign_mode(np.array([low, high])), bits)
        step = max(-low, high) / largest
        if sibling:
            step = sibling * 2.0 ** math.ceil(math.log2(step / sibling) - 1e-9)
        ends = math.ceil(low / step / spacing - 1e-9), math.floor(high / step / spacing + 1e-9)
        if ends[0] >= ends[1]:
            raise UnsupportedError(
                f"its bounds are less than one step of its weights ({step * spacing:.3g}) apart. "
                "Widen them."
            )
        return cls((ends[0] * spacing, ends[1] * spacing), step, spacing=spacing)

    @property
    def start(self) -> float:
        """The offset, in steps."""
        return self.offset * 2.0**self.offset_exponent
