"""Runs a network's script in a supervised worker, a few steps or a whole sample at a time."""

import json
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp
from typing import Any

import numpy as np

from .supervisor import Child, LavaError, explained, require_spare_files

PAYLOAD_BITS = 16
ENDLESS = 2**52  # the length of a sample that has none; Lava passes numbers on as float64

_PACKAGES = ("lava", "asteval", "networkx")
_EXTENSION = ("lava.proc.embedded_io", "lava.utils.loihi2_profiler")
_PATIENCE = {"lava": 1, "loihi2": 15}  # a board may first have to come free
_VALUES_PER_REQUEST = 1 << 21
# The worker looks for modules where this process does, and never runs the user's script again.
_WORKER = (
    "import sys; sys.path[:] = sys.argv[2:]; from lavahost.worker import main; main(sys.argv[1])"
)

Signal = tuple[str, str]  # a layer's name, and "spikes" or a probe


def require_startable(target: str) -> None:
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise LavaError(
            f"the {target} back end needs {', '.join(missing)}. To install Lava:\n"
            "  pip install asteval networkx\n"
            "  pip install --no-deps --ignore-requires-python lava-nc==0.10.0"
        )
    if sys.platform == "win32":
        raise LavaError(f"the {target} back end needs fork, which Windows lacks; use WSL")
    if target == "loihi2" and (missing := [name for name in _EXTENSION if not find_spec(name)]):
        raise LavaError(
            f"the loihi2 back end needs Intel's Loihi extension for Lava: {' and '.join(missing)} "
            "cannot be found. Intel gives it to members of its Neuromorphic Research Community. "
            "To simulate instead, choose lava."
        )
    require_spare_files()


class Session:
    """`folder` is an exported network. Steps are Lava's; inputs are in the model's units, and
    results in Lava's numbers. `engine_steps` have been learned in earlier runs."""

    def __init__(
        self, folder: Path, signals: Iterable[Signal], target: str = "lava", engine_steps: int = 0
    ) -> None:
        require_startable(target)
        self.about = json.loads((folder / "network.json").read_bytes())
        self.signals, self._patience = list(signals), _PATIENCE[target]
        self.cleared: list[str] = self.about["state"] + self.about["traces"]
        self.on_steps: Callable[[int], None] = lambda _total: None
        sizes = (
            part["size"] for kind in ("inputs", "layers") for part in self.about[kind].values()
        )
        self._rows, self._has_run = min(max(_VALUES_PER_REQUEST // max(sizes), 1), 4096), False
        self._scratch = scratch = Path(mkdtemp(prefix="neurocomp-"))
        search = [str(Path(entry).resolve()) for entry in (str(folder), *sys.path)]
        try:
            settings: dict[str, Any] = {"signals": self.signals, "rows": self._rows}
            settings |= {"target": target, "engine_steps": engine_steps}
            (scratch / "settings.json").write_text(json.dumps(settings))
            self._clock = np.lib.format.open_memmap(scratch / "clock.npy", "w+", np.int64, (1,))
            command = [sys.executable, "-B", "-c", _WORKER, str(scratch), *search]
            self._child = Child(command)
        except OSError as error:
            rmtree(scratch, ignore_errors=True)
            raise explained("could not start", str(error)) from None
        self.close = weakref.finalize(self, _close, self._child, scratch)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _ask(self, arrays: Iterable[Any] = (), **request: Any) -> list[np.ndarray]:
        if self._child.has_ended:
            raise LavaError("Lava has been stopped, and its state is lost")
        (self._scratch / "request.json").write_text(json.dumps(request))
        np.savez(self._scratch / "request.npz", *arrays)
        self._child.ask(self._heartbeat, self._patience)
        with np.load(self._scratch / "answer.npz") as answer:
            return list(answer.values())

    def _heartbeat(self) -> int:
        self.on_steps(total := int(self._clock[0]))
        return total

    def get(self, variables: Iterable[str]) -> dict[str, np.ndarray]:
        keys = list(variables)
        return dict(zip(keys, self._ask(get=keys), strict=True))

    def set(self, state: Mapping[str, Any]) -> None:
        """All that is cleared between samples, with zero for what `state` lacks."""
        if state or self._has_run:
            self._ask([state.get(key, 0) for key in self.cleared], set=self.cleared)

    def learned(self) -> dict[str, np.ndarray]:
        values = self.get(facts := self.about["learned"])
        return {key: values[key].reshape(facts[key]["shape"]) for key in facts}

    def run(
        self, inputs: Mapping[str, Any], steps: int, sample: int, step: int, length: int = ENDLESS
    ) -> dict[Signal, np.ndarray]:
        """Go on from `step` of a sample, with [steps or fewer, 1, size] of each input."""
        parts, self._has_run = [], True
        for start in range(0, steps, self._rows):
            count, names = min(self._rows, steps - start), list(self.about["inputs"])
            arrays = [self._sent(name, inputs.get(name), start, count) for name in names]
            place = {"steps": count, "sample": sample, "step": step + start, "length": length}
            parts.append(self._ask(arrays, inputs=names, run=place))
        return {signal: np.vstack([p[k] for p in parts]) for k, signal in enumerate(self.signals)}

    def present(self, inputs: Mapping[str, Any], sample: int) -> dict[Signal, np.ndarray]:
        """One whole sample from rest, with each signal lined up with the input."""
        length, layers = len(next(iter(inputs.values()))), self.about["layers"]
        self.set({})
        signals = self.run(inputs, length + self.about["latency"], sample, 0, length)
        return {s: values[layers[s[0]]["lag"] :][:length] for s, values in signals.items()}

    def _sent(self, name: str, given: Any, start: int, steps: int) -> np.ndarray:
        size, form = (self.about["inputs"][name][key] for key in ("size", "format"))
        values = np.asarray([] if given is None else given[start : start + steps]).reshape(-1, size)
        if form is None:
            return values
        sent = values
        if form["graded"]:
            kind = np.result_type(values, np.float32)
            sent = np.rint(np.multiply(values, 1 / form["step"], dtype=kind))
        is_held = (form["low"] <= sent) & (sent <= form["high"]) & (sent == np.rint(sent))
        if not is_held.all():
            low, high = form["low"] * form["step"], form["high"] * form["step"]
            raise LavaError(
                f"{name}: holds the value {values[~is_held][0]:g}, but the program takes "
                f"{low:g} to {high:g} in steps of {form['step']:g}"
            )
        return sent.astype(np.int16)


def _close(child: Child, scratch: Path) -> None:
    try:
        if not child.has_ended:  # in order if it can, which gives a chip back
            with suppress(LavaError, OSError):
                (scratch / "request.json").write_text('{"stop": true}')
                child.ask(lambda: 0, patience=0.1)
    finally:
        child.end()
        rmtree(scratch, ignore_errors=True)
