"""Hands a job to the worker, and lines up what Lava recorded with the model's steps."""

import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from neurocomp.backends.job import Job, Recording
from neurocomp.backends.lava.exchange import Folder, Request
from neurocomp.backends.lava.generate import stored_values
from neurocomp.backends.lava.supervisor import supervise
from neurocomp.data.streams import pieces
from neurocomp.errors import BackendError, UnsupportedError
from neurocomp.expr.evaluate import evaluate
from neurocomp.network import Learned, Network
from neurocomp.program import Layer, Program
from neurocomp.rules.engine import EngineRule

_PACKAGES = ("lava", "asteval", "networkx")
# The worker looks for modules where this process does, and never runs the user's script again.
_WORKER = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from neurocomp.backends.lava.worker import main; main(sys.argv[1])"
)


def execute(model: Network | Program, job: Job) -> Recording:
    if not isinstance(model, Program):
        raise UnsupportedError("the lava back end runs compiled programs; call nc.compile first")
    model.require_compiled("Lava")
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise BackendError(
            f"the lava back end needs {', '.join(missing)}. To install Lava:\n"
            "  pip install asteval networkx\n"
            "  pip install --no-deps --ignore-requires-python lava-nc==0.10.0"
        )
    if sys.platform == "win32":
        raise BackendError("the lava back end needs fork, which Windows lacks; use WSL")
    with TemporaryDirectory(prefix="neurocomp-") as path:
        folder = Folder(Path(path))
        request = _write_job(folder, model, job)
        clock = np.lib.format.open_memmap(folder.clock, "w+", np.int64, (1,))
        reported = 0

        def heartbeat() -> int:
            nonlocal reported
            done = int(clock[0]) * job.steps // request.steps
            job.progress(done - reported)
            reported = done
            return int(clock[0])

        search = [str(Path(entry).resolve()) for entry in sys.path]
        supervise([sys.executable, "-c", _WORKER, path, *search], heartbeat)
        return _read_recording(folder, model, job, request)


def _write_job(folder: Folder, program: Program, job: Job) -> Request:
    request = Request(
        steps=job.steps + program.latency,
        samples=job.samples,
        learn=job.learn,
        first_sample=job.first_sample,
        seed=job.seed,
        engine_seeds={
            str(s.connection): job.engine_seed(program, s.connection)
            for s in program.synapses
            if isinstance(s.rule, EngineRule)
        },
        spiking=sorted({name for name, _ in job.signals}),
        probed=sorted({name for name, signal in job.signals if signal != "spikes"}),
    )
    for index, (name, form) in enumerate(program.formats.items()):
        values = job.inputs[name]
        for plane in {None, *(s.plane for s in program.synapses if s.source == name)}:
            path = folder.input(index, plane)
            payloads = np.lib.format.open_memmap(path, "w+", np.int16, values.shape)
            for place, piece in pieces(values):
                payloads[place] = form.sent(name, piece, plane)
    program.save(folder.program)
    folder.request.write_text(request.model_dump_json(), "utf-8")
    return request


def _read_recording(folder: Folder, program: Program, job: Job, request: Request) -> Recording:
    def read(path: Callable[[int], Path], layer: Layer) -> np.ndarray:
        """[1 + T, B, size]: the model's steps, and the one before them."""
        by_group = np.hstack([np.load(path(group)) for group in range(len(layer.groups))])
        values = by_group[:, np.argsort(np.concatenate(layer.groups))]
        values = values.reshape(job.samples, request.steps, layer.size).swapaxes(0, 1)
        return np.ascontiguousarray(values[layer.lag - 1 : layer.lag + job.steps])

    signals = {}
    for name, signal in job.signals:
        layer = program.layer(name)
        index, neuron = program.layers.index(layer), layer.neuron
        spikes = read(partial(folder.spikes, index), layer)[1:]
        if signal == "spikes":
            signals[name, signal] = spikes.astype(np.float32)
            continue
        # Lava's own values stand wherever it has them. A probe adds at most a reset to them.
        known = {neuron.spike: spikes}
        known |= {p: layer.parameters[p.name] for p in neuron.parameter_symbols}
        neuron = neuron if job.learn else neuron.frozen()
        for k, value in enumerate(stored_values(neuron)):
            values = read(partial(folder.state, index, k), layer)
            known |= {state.symbol: values[:-1] for state in neuron.states[k : k + 1]}
            known[value] = values[1:]
        signals[name, signal] = evaluate(neuron.probes[signal], known).astype(np.int32)
    return Recording(signals, _read_learned(folder, program) if job.learn else Learned())


def _read_learned(folder: Folder, program: Program) -> Learned:
    learned = Learned()
    for owner, layer in enumerate(program.layers):
        for number, symbol in enumerate(layer.neuron.slow_symbols):
            values = np.load(folder.learned(owner, number))
            learned.states.setdefault(layer.name, {})[symbol.name] = values
    for owner, s in enumerate(program.synapses, len(program.layers)):
        if s.rule:
            name = str(s.connection)
            learned.weights[name] = np.load(folder.learned(owner, 0)).reshape(s.mantissas.shape)
            for number, (key, before) in enumerate(s.state.items(), 1):
                values = np.load(folder.learned(owner, number)).reshape(before.shape)
                learned.states.setdefault(name, {})[key] = values
    return learned
