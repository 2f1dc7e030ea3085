"""Where a plastic connection's integers lie among the model's weights."""

import math
from dataclasses import dataclass
from typing import Literal

from neurocomp.fixed import MAX_WEIGHT


@dataclass(frozen=True)
class PlasticGrid:
    """A weight is `(mantissa + offset * 2**offset_exponent) * step`.

    The engine clips only at the ends of a sign mode's range, so those ends must be the rule's
    bounds. Where neither bound is zero, a static connection beside the plastic one adds the
    offset. That also avoids mixed-sign learning, whose weights lose a bit when Lava loads them.
    """

    sign_mode: Literal["excitatory", "inhibitory"]
    step: float
    offset: int
    offset_exponent: int

    @classmethod
    def between(cls, low: float, high: float) -> "PlasticGrid":
        """The widest grid within the bounds."""
        if -low > high:
            mirror = cls.between(-high, -low)
            return cls("inhibitory", mirror.step, -mirror.offset, mirror.offset_exponent)
        wanted = MAX_WEIGHT * low / (high - low)
        # Whole steps at least: zero stays on the grid, and the offset's sum needs no rounding.
        exponent = max(0, math.ceil(math.log2(abs(wanted) / MAX_WEIGHT))) if wanted else 0
        offset = math.ceil(wanted / 2.0**exponent - 1e-9)  # up, to stay within the lower bound
        return cls("excitatory", high / (MAX_WEIGHT + offset * 2.0**exponent), offset, exponent)

    @property
    def bounds(self) -> tuple[float, float]:
        start = self.offset * 2.0**self.offset_exponent
        if self.sign_mode == "inhibitory":
            start -= MAX_WEIGHT
        return start * self.step, (start + MAX_WEIGHT) * self.step
