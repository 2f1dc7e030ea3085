"""A network's script joined to the host's processes, and the running of it."""

from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from lava.magma.compiler.compiler_graphs import find_processes
from lava.magma.core.run_conditions import RunSteps

from . import host
from .session import PAYLOAD_BITS
from .targets import TARGETS


class Graph:
    """Lava starts with the first step, so variables that are set before it are initial values."""

    def __init__(
        self,
        script: Any,
        scratch: Path,
        settings: Mapping[str, Any],
        started: Callable[[Any], None],
    ) -> None:
        self._script, self._about, self._net = script, script.ABOUT, script.build(feeds_bias=False)
        self._scratch, self._rows, self._signals = scratch, settings["rows"], settings["signals"]
        self._target = TARGETS[settings["target"]](self._net, settings["engine_steps"])
        self._models, self._numbers = host.models(script.NUMBER, scratch / "clock.npy"), count()
        self._started, self._steps, self._clock = started, 0, list[int]()

        lines = self._net.inputs | ({None: self._net.bias} if self._net.bias else {})
        self._sources = {line: self._feed(line, ports) for line, ports in lines.items()}
        self._recorders: dict[tuple[str, str], Any] = {}  # by process, and "s_out" or a variable
        for name, signal in self._signals:
            for process in self._about["layers"][name]["processes"]:
                for kept in self._needs(name, signal):
                    self._record(process, kept)
        self._root = self._join()

    def _host(self, kind: type, *arguments: Any) -> Any:
        # Naming a process's model spares Lava's search, which runs every file near the process.
        process = kind(*arguments)
        self._target.config.exception_proc_model_map[process] = self._models[kind]
        return process

    def _ring(self, kind: type, size: int) -> Any:
        path = self._scratch / f"ring{next(self._numbers)}.npy"
        return self._host(kind, path, self._rows, size, self._script.NUMBER)

    def _feed(self, line: Any, ports: list[Any]) -> Any:
        source = self._ring(host.Source, ports[0].size)
        form = self._about["inputs"][line]["format"] if isinstance(line, str) else None
        bits = PAYLOAD_BITS if form and form["graded"] else 0
        self._target.inward(source.s_out, bits).connect(ports)
        return source

    def _needs(self, layer: str, signal: str) -> list[str]:
        kept = "s_out" if signal == "spikes" else self._about["layers"][layer]["probes"][signal]
        return ["s_out", "u", "v"] if hasattr(self._script, kept) else [kept]

    def _record(self, process: str, kept: str) -> Any:
        if (process, kept) not in self._recorders:
            place = self._variable(f"{process}.{kept}")
            kind = host.SpikeRecorder if kept == "s_out" else host.StateRecorder
            recorder = self._recorders[process, kept] = self._ring(kind, place.shape[0])
            if kept == "s_out":
                self._target.outward(place).connect(recorder.a_in)
            elif self._target.can_probe:
                recorder.state.connect_var(place)
        return self._recorders[process, kept]

    def _join(self) -> Any:
        """Lava runs only what is connected to the process that is told to run."""
        rings, reached = [], set()
        for source in self._sources.values():
            if source not in reached:
                rings.append(source)
                reached.update(find_processes(source))
        for key in (key for layer in self._about["layers"].values() for key in layer["processes"]):
            if self._net.processes[key] not in reached:  # it runs on its own noise
                rings.append(self._record(key, "s_out"))
                reached.update(find_processes(self._net.processes[key]))
        if len(rings) == 1:
            return rings[0]
        join = self._host(host.Join)
        join.a_in.connect_from([ring.tick_out for ring in rings])
        return join

    def _variable(self, key: str) -> Any:
        process, name = key.split(".")
        return getattr(self._net.processes[process], name)

    def get(self, key: str) -> np.ndarray:
        variable = self._variable(key)
        return np.broadcast_to(variable.get(), variable.shape).astype(self._script.NUMBER)

    def set(self, key: str, values: Any) -> None:
        variable = self._variable(key)
        values = np.broadcast_to(values, variable.shape)
        if self._steps:
            variable.set(values)
        else:
            variable.init = values.copy()

    def run(
        self, inputs: Mapping[str, np.ndarray], steps: int, sample: int, step: int, length: int
    ) -> list[np.ndarray]:
        """Go on from `step` of a sample. Inputs are silent where they are too short."""
        if (clock := [sample, self._steps - step, length]) != self._clock:
            for key, process in self._net.processes.items():
                if process in self._net.models:
                    self.set(f"{key}.clock", clock)
            self._clock = clock
        rows = (self._steps + np.arange(steps)) % self._rows
        for line, source in self._sources.items():
            name, plane = line if isinstance(line, tuple) else (line, None)
            values = inputs[name] if line else np.ones((min(max(length - step, 0), steps), 1))
            source.values[rows] = 0
            source.values[rows[: len(values)]] = values if plane is None else values >> plane & 1
        probed = (name for name, signal in self._signals if len(self._needs(name, signal)) > 1)
        before = {name: self._of_layer(name, lambda p: self.get(f"{p}.v")) for name in probed}
        self._advance(rows)

        def recorded(name: str, kept: str) -> np.ndarray:
            return self._of_layer(name, lambda p: self._recorders[p, kept].values[rows])

        signals = []
        for name, signal in self._signals:
            values, *states = (recorded(name, kept) for kept in self._needs(name, signal))
            if states:
                probe = getattr(self._script, self._about["layers"][name]["probes"][signal])
                values = probe(values, *states, np.vstack([before[name], states[-1][:-1]]))
            signals.append(values.astype(self._script.NUMBER))
        return signals

    def _of_layer(self, name: str, read: Callable[[str], np.ndarray]) -> np.ndarray:
        layer = self._about["layers"][name]
        values = np.concatenate([read(process) for process in layer["processes"]], axis=-1)
        order = layer["neurons"]
        return values[..., np.argsort(self._script.ARRAYS[order])] if order else values

    def _advance(self, rows: np.ndarray) -> None:
        if not self._steps:
            executable = self._root.compile(self._target.config)
            self._target.check_compiled()
            self._root.create_runtime(executable=executable)
            self._started(self._root.runtime)
        polled = [
            key for key in self._recorders if key[1] != "s_out" and not self._target.can_probe
        ]
        for part in np.split(rows, len(rows)) if polled else [rows]:
            self._root.run(RunSteps(len(part)))
            self._steps += len(part)
            for key in polled:
                self._recorders[key].values[part] = self.get(".".join(key))

    def stop(self) -> None:
        self._root.stop()
