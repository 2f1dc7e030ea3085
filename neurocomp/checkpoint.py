"""What a runner saves, and when."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import model_validator

from neurocomp.errors import require
from neurocomp.network import Network
from neurocomp.program import Program
from neurocomp.program.file import Format
from neurocomp.runtime import BACKENDS
from neurocomp.storage import Array, PathLike

CHECKPOINT = Format("checkpoint", 2)
# In a checkpoint's state, the owner of Lava's variables. It says where the run goes on.
LAVA_OWNERS = {backend: f"<{backend} back end>" for backend in BACKENDS if backend != "cpu"}


@dataclass(frozen=True, eq=False)
class Checkpoint:
    program: Program | None
    network: Network | None  # if it runs in float
    learn: bool
    seed: int | None
    label: str
    samples: int  # finished so far
    batch: int  # of those that are under way; 0 for none
    steps: int  # of those, in the model
    engine_steps: int
    state: dict[str, dict[str, Array]]
    waiting: dict[str, Array]  # by output, what is computed but not yet due

    @property
    def backend(self) -> str:
        return next((name for name, owner in LAVA_OWNERS.items() if owner in self.state), "cpu")

    @model_validator(mode="after")
    def _read_from_file(self) -> "Checkpoint":
        """Shapes are compared with the model's as the run is resumed."""
        counts = self.samples, self.batch, self.steps, self.engine_steps
        require(min(counts) >= 0 and max(counts) < 2**56, "its counts are invalid")
        inputs = [own["input"] for own in self.state.values() if "input" in own]
        require(
            all(values.dtype.kind in "iuf" for values in self.waiting.values())
            and all(values.size for values in inputs)
            and (not self.batch or {len(values) for values in inputs} == {self.batch}),
            "its state is not that of its model",
        )
        # The proof that no integer overflows starts from these ranges.
        for layer in self.program.layers if self.program else ():
            for symbol in (state.symbol for state in layer.neuron.states):
                values = self.state.get(layer.name, {}).get(symbol.name)
                require(
                    values is None or symbol.range.holds(values.min(), values.max()),
                    f"{layer.name}: its {symbol.name} is outside what the program can hold",
                )
        return self


class Saver:
    def __init__(
        self, write: Callable[[PathLike], None], path: PathLike | None, interval: float
    ) -> None:
        require(interval >= 0, f"interval is a number of seconds, not {interval!r}")
        self._write, self._path, self._interval = write, path, interval
        self._last = -math.inf
        self.save(is_last=False)  # a path that cannot be written fails before the work

    def save(self, is_last: bool) -> None:
        if self._path is not None and (is_last or time.monotonic() - self._last >= self._interval):
            self._write(self._path)
            self._last = time.monotonic()
