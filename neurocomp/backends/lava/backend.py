"""Runs a job in Lava, one sample after another."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from neurocomp.backends.job import Job, Recording
from neurocomp.backends.lava.export import as_backend_error, script_of, write_folder
from neurocomp.backends.lava.session import Session, require_startable
from neurocomp.data.streams import held, pieces
from neurocomp.errors import NeurocompError, UnsupportedError
from neurocomp.network import Learned, Network
from neurocomp.placement import place
from neurocomp.profile import load_profile
from neurocomp.program import GeneratedRule, Program, period_of


def require_runnable(model: Network | Program, target: str) -> None:
    with as_backend_error():
        require_startable(target)
    if target == "loihi2":
        require_fit_for_chip(model)


def require_fit_for_chip(model: Network | Program) -> None:
    """Whatever it was compiled for, it must keep a Loihi 2's limits with stock processes alone."""
    if not isinstance(model, Program):
        raise UnsupportedError("a chip runs compiled programs; call nc.compile first")
    model.require_compiled("A chip")
    own = [layer.name for layer in model.layers if not layer.stock]
    own += [
        f"the rule of {s.connection}" for s in model.synapses if isinstance(s.rule, GeneratedRule)
    ]
    if own:
        raise UnsupportedError(
            f"a chip runs only Lava's stock processes, and these need microcode: {', '.join(own)}. "
            "Compile for loihi2-stock, which rewrites them or says why it cannot."
        )
    try:
        place(replace(model, profile=load_profile("loihi2-stock"), placement=None))
    except NeurocompError as error:
        raise UnsupportedError(f"the program does not fit a Loihi 2: {error}") from None


@contextmanager
def opened(
    model: Network | Program, job: Job, target: str, keeps_rules: bool = False
) -> Iterator[Session]:
    with as_backend_error(), TemporaryDirectory(prefix="neurocomp-") as path:
        write_folder(script_of(model, job.signals, job.learn, job.seed, keeps_rules), Path(path))
        with Session(Path(path), job.signals, target, job.engine_steps) as session:
            yield session


def execute(model: Network | Program, job: Job, target: str = "lava") -> Recording:
    require_runnable(model, target)
    for name, form in model.formats.items() if isinstance(model, Program) else ():
        for _, piece in pieces(job.inputs[name]):  # before the slow part
            form.encode(name, piece)
    with opened(model, job, target) as session:
        # A program's job is in Lava's steps already.
        period = session.about["period"] // period_of(model)
        steps, reported = job.steps * period + session.about["latency"], 0

        def report(total: int) -> None:
            nonlocal reported
            before, reported = reported, max(reported, total * job.steps // steps)
            job.progress(reported - before)

        session.on_steps = report
        inputs = {name: held(values, period) for name, values in job.inputs.items()}
        recording = Recording({})
        for sample in range(job.samples):
            given = {name: values[:, sample : sample + 1] for name, values in inputs.items()}
            for signal, values in session.present(given, job.first_sample + sample).items():
                if not sample:
                    shape = job.steps, job.samples, values.shape[1]
                    recording.signals[signal] = np.zeros(shape, recorded_type(model, signal[1]))
                recording.signals[signal][:, sample] = values[::period]
        recording.learned = learned_in(session)
        return recording


def recorded_type(model: Network | Program, signal: str) -> type:
    return np.int32 if isinstance(model, Program) and signal != "spikes" else np.float32


def learned_in(session: Session) -> Learned:
    learned = Learned()
    for variable, values in session.learned().items():
        facts = session.about["learned"][variable]
        if facts["key"] is None:
            learned.weights[facts["owner"]] = values
        else:
            learned.states.setdefault(facts["owner"], {})[facts["key"]] = values
    return learned
