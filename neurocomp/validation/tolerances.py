"""How far fixed point may be from float."""

import math
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any

from neurocomp.errors import require, require_integer, unknown


@dataclass(frozen=True)
class Tolerances:
    """Those up to `window`, and `variability`, are fractions, and the least that a limit can be.
    The noise floor raises them; with `margin=0` it does not."""

    accuracy_drop: float = 0.01
    activity: float = 0.1
    learning_activity: float = 0.25  # wider, since weight changes are rounded at random
    weight_change: float = 0.5
    disagreement: float = 0.02
    timing: float = 0.15
    voltage: float = 0.15
    window: float = 0.25
    noise: float = 0.01  # relative, on each weight and bias
    noise_seeds: int = 5
    margin: float = 3.0  # times the noise floor
    fewest_samples: int = 10  # with labels
    fewest_spikes: int = 10  # of the output
    layers: bool = True  # otherwise only the result is judged, and what was learned
    variability: float = 0.1

    def __post_init__(self) -> None:
        for key, value in asdict(self).items():
            require(
                isinstance(value, Real) and 0 <= float(value) < math.inf,
                f"the tolerance {key} must be a number from 0 up, not {value!r}",
            )
        require_integer("noise_seeds", self.noise_seeds, 1)

    @classmethod
    def from_table(cls, values: dict[str, Any]) -> "Tolerances":
        names = [field.name for field in fields(cls)]
        for key in values.keys() - names:
            raise unknown("tolerance", key, names)
        return cls(**values)

    def limit(self, least: float, floor: float, events: float = math.inf) -> float:
        """For a distance of at most 1, between signals that hold so many spikes."""
        # As far as `margin` independent helpings of the noise would move it.
        limit = max(least, 1 - (1 - min(floor, 1)) ** self.margin)
        # Spikes are whole: among few, one more or less is a large share.
        return limit + 2 * math.sqrt(limit / max(events, 1))


def as_tolerances(given: Tolerances | None) -> Tolerances:
    require(isinstance(given, Tolerances | None), "tolerances must be an nc.Tolerances")
    return given or Tolerances()
