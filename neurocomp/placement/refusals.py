"""Why a network was not placed: the proof that it cannot be, or what is still open."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from neurocomp.errors import UnsupportedError
from neurocomp.placement.bound import Bound
from neurocomp.placement.model import RESOURCES, available_cores, core_of, limits_of
from neurocomp.placement.needs import Choice, Needs
from neurocomp.placement.storages import Storages

TIME_LIMIT = "NEUROCOMP_PLACEMENT_SECONDS"
_MOST_STORAGES_NAMED = 4
_SHRINK = "Use fewer neurons, or fewer or narrower weights."
_WAYS_OUT = {
    "input_axons": "Pool before this layer, or prune its weights",
    "output_axons": "Make the layers that it feeds smaller or sparser",
    "accumulators": "Use shorter delays or smaller pools",
}
_STUCK = (
    "The packer ran short of output axons (core.output_axons), or of the memory that they take; "
    "smaller or sparser layers need fewer."
)


@dataclass(frozen=True)
class Refusals:
    needs: Needs
    packings: dict[Storages, np.ndarray | None]

    def too_large(self, choices: list[Choice]) -> UnsupportedError:
        """The choices cover every storage, and each has a neuron that fits no core."""
        if choices == [self.needs.any_storage]:
            return self._error(*self._neurons(choices[0], self.needs.cheapest))
        lines = ["in every storage, some neuron fits no core:"]
        for choice in sorted(choices)[:_MOST_STORAGES_NAMED]:
            storage = self.needs.describe(choice)
            lines += [f"with {storage}, {line}" for line in self._neurons(choice, choice)]
        return self._error(*lines)

    def by_bound(self, fewest: int, reason: str) -> UnsupportedError:
        return self._error(f"{self._shortage(fewest)} In any storage, {reason}. {_SHRINK}")

    def by_search(self) -> UnsupportedError:
        cores, proof = self._available, "An exact search of every storage and packing"
        if self._enough:
            return self._error(f"{self._shortage(cores + 1)} {proof} shows that. {_SHRINK}")
        return self._error(
            f"{proof} shows that there is no placement on the system's {cores:,} cores. {_STUCK}"
        )

    def open_question(self, fewest: int, seconds: float | None) -> UnsupportedError:
        """Without `seconds`, the network was too large to search."""
        enough = self._enough
        span = f"between {fewest:,} and {enough:,}" if enough else f"at least {fewest:,}"
        searched = (
            "It is too large to search further."
            if seconds is None
            else f"A search of {seconds:g} s found neither a placement nor a proof that there is "
            f"none; set {TIME_LIMIT} to search for longer."
        )
        return self._error(
            f"whether it fits is an open question: it needs {span} cores, and the system has "
            f"{self._available:,} (system.chips).",
            searched,
            f"Give the system {enough:,} cores, or {_SHRINK.lower()}" if enough else _STUCK,
        )

    def _error(self, *lines: str) -> UnsupportedError:
        head = f"cannot run on {self.needs.program.profile.name}"
        return UnsupportedError("\n  ".join([head, *lines]))

    @property
    def _available(self) -> int:
        return available_cores(self.needs.program)

    @property
    def _enough(self) -> int | None:
        """The fewest cores that a packing took."""
        packed = (cores for cores in self.packings.values() if cores is not None)
        return min((int(cores.max()) + 1 for cores in packed), default=None)

    def _shortage(self, fewest: int) -> str:
        return (
            f"it needs {'' if fewest == self._enough else 'at least '}{fewest:,} cores; the system "
            f"has {self._available:,} (system.chips)."
        )

    def _neurons(self, choice: Choice, usual_choice: Choice) -> Iterator[str]:
        least, usual = Bound(self.needs, choice), Bound(self.needs, usual_choice)
        limits = limits_of(core_of(self.needs.program))
        for name, neuron in least.too_large().items():
            fewest = least.alone[name][:, neuron]
            for resource in np.flatnonzero(fewest > limits):
                key, low = RESOURCES[resource], math.ceil(fewest[resource])
                need = max(math.ceil(usual.alone[name][resource, neuron]), low)
                other = f", and {low:,} or more in any other storage" * (low < need)
                yield (
                    f"{name}: neuron {neuron} alone needs {need:,} {key.replace('_', ' ')}{other}; "
                    f"a core has {limits[resource]:,.0f} (core.{key}). "
                    f"{_WAYS_OUT.get(key, _WAYS_OUT['input_axons'])}."
                )
