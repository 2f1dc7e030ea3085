"""A model as a folder that Lava can run without neurocomp, and as live Lava processes."""

import json
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from neurocomp.backends.codegen import import_source
from neurocomp.backends.job import Job, Signal
from neurocomp.backends.lava.floating import float_layout
from neurocomp.backends.lava.layout import Layout, fixed_layout
from neurocomp.backends.lava.script import Script
from neurocomp.backends.lava.session import require_startable
from neurocomp.backends.lava.shim import import_lava
from neurocomp.backends.lava.supervisor import LavaError, explained
from neurocomp.data.files import write_arrays
from neurocomp.errors import BackendError, require_integer
from neurocomp.network import Network
from neurocomp.program import Program
from neurocomp.rules.engine import EngineRule

# These import nothing from neurocomp. Every folder has a copy of them, as the package `lavahost`.
_PORTABLE = "command", "graph", "host", "session", "shim", "supervisor", "targets", "worker"
_RUN = '''"""Runs the network in this folder: python run.py input.npy -o output.npz"""

from pathlib import Path

from lavahost.command import exit_with, run

if __name__ == "__main__":
    exit_with(lambda: run(Path(__file__).parent))
'''


@contextmanager
def as_backend_error() -> Iterator[None]:
    try:
        yield
    except LavaError as error:
        raise BackendError(str(error)) from None
    except OSError as error:  # such as a full disk under its temporary folders
        raise BackendError(str(explained("could not run", str(error)))) from error


def layout_of(model: Network | Program) -> Layout:
    if isinstance(model, Program):
        model.require_compiled("Lava")
        return fixed_layout(model)
    model.require_float("running in float")
    return float_layout(model)


def script_of(
    model: Network | Program,
    signals: Iterable[Signal] = (),
    learn: bool = False,
    seed: int | None = None,
    keeps_rules: bool = False,
) -> Script:
    """One that can give the outputs, and `signals` too."""
    if seed is not None:
        require_integer("seed", seed, 0)
    layout, job, seeds = layout_of(model), Job({}, (), seed=seed), {}
    if isinstance(model, Program):
        engines = (s.connection for s in model.synapses if isinstance(s.rule, EngineRule))
        seeds = {name: job.engine_seed(model, name) for name in engines}
    outputs = [(output.population, output.signal) for output in layout.network.outputs]
    wanted, learn = dict.fromkeys([*outputs, *signals]), bool(learn) and layout.network.learns
    script = Script(layout, wanted, learn, seed, seeds, keeps_rules)
    for number, signal in enumerate(outputs):
        unit = np.ones(1, np.float32)
        if isinstance(model, Program) and signal[1] != "spikes":
            unit = model.signal_unit(*signal)
        script.arrays[f"output{number}_unit"] = unit
    return script


def _write_script(script: Script, path: Path) -> None:
    lines = (line.rstrip() for line in script.source.splitlines())
    path.write_text("\n".join([*lines, ""]), "utf-8")
    path.with_name("network.json").write_text(json.dumps(script.about, indent=2), "utf-8")
    write_arrays(path.with_name("network.npz"), script.arrays)


def write_folder(script: Script, folder: Path) -> None:
    _write_script(script, folder / "network.py")
    (folder / "run.py").write_text(_RUN, "utf-8")
    (package := folder / "lavahost").mkdir()
    (package / "__init__.py").write_text('"""Runs network.py in Lava, and never hangs."""\n')
    for name in _PORTABLE:
        shutil.copyfile(Path(__file__).with_name(f"{name}.py"), package / f"{name}.py")


def to_lava(program: Program, learn: bool, seed: int | None) -> Any:
    with as_backend_error():
        require_startable("lava")
        # Alone in its folder, since Lava's search for models runs every file beside a process.
        folder = TemporaryDirectory(prefix="neurocomp-")
        path = Path(folder.name, f"neurocomp_network_{secrets.token_hex(8)}.py")
        _write_script(script_of(program, (), learn, seed), path)
    import_lava()
    script = import_source(path)
    vars(script)["folder"] = folder  # lasts as long as the classes that Lava may look up there
    return script.build()
