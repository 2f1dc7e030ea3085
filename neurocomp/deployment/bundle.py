"""A bundle: an exported program, input, what our engine makes of it, and the job that compares."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from neurocomp.backends.job import Job
from neurocomp.backends.lava.command import VERSION
from neurocomp.backends.lava.export import script_of, write_folder
from neurocomp.data.streams import Values
from neurocomp.program import Program
from neurocomp.runtime import execute

# Inside the package in a wheel; beside it in a checkout.
_HOST = next(filter(Path.is_dir, (up / "deploy/host" for up in Path(__file__).parents[1:3])))
_HOST_JOB = "verify.py", "requirements.txt", "job.slurm"


def write_bundle(
    program: Program,
    inputs: Mapping[str, Values],
    folder: Path,
    target: str,
    learn: bool = False,
    seed: int | None = None,
) -> None:
    """Into an empty folder. `inputs` are [T, B, size], one for each of the network's."""
    network = program.network
    essential = [(x.name, "spikes") for x in program.layers if x.neuron.is_spiking]
    essential += [(output.population, output.signal) for output in network.outputs]
    signals = tuple(dict.fromkeys(essential + [(x.name, "voltage") for x in program.layers]))
    job = Job(dict(inputs), signals, learn and network.learns, seed)
    recording, script = execute("cpu", program, job), script_of(program, signals, learn, seed)

    expected = {f"signal{k}": recording.signals[s].astype(np.int32) for k, s in enumerate(signals)}
    for variable, facts in script.about["learned"].items():
        owner, key, learned = facts["owner"], facts["key"], recording.learned
        expected[variable] = learned.states[owner][key] if key else learned.weights[owner]
    given = {f"input{k}": np.asarray(inputs[i.name]) for k, i in enumerate(network.inputs)}
    facts = {
        "version": VERSION,
        "target": target,
        "samples": job.samples,
        "steps": job.steps,
        "signals": signals,
        "essential": len(set(essential)),  # the others are compared only on request
    }
    write_folder(script, folder)
    program.save(folder / "program.ncp")
    for name, arrays in (("inputs.npz", given), ("expected.npz", expected)):
        np.savez_compressed(folder / name, **arrays)
    (folder / "bundle.json").write_text(json.dumps(facts, indent=2), "utf-8")
    for name in _HOST_JOB:
        shutil.copyfile(_HOST / name, folder / name)
