"""Each command's time on a fresh installation, and once its kernels are cached.

Name experiments to time those instead.
"""

import os
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import neurocomp as nc

COMMANDS = [
    "--help",
    "compile net.nir --calibration x.npy -o net.ncp",
    "inspect net.ncp",
    "run net.ncp x.npy -o out.npz",
    "learn net.ncp x.npy -o learned.ncp",
    "validate net.ncp x.npy --learn --report report.html",
    "experiment oja",
]


def prepare(folder: Path) -> None:
    """One small plastic layer."""
    rng, circuit = np.random.default_rng(0), nc.Circuit()
    ends = circuit.input("x", 100), circuit.population("cells", 20, nc.neurons.leaky(0.9, 4.0))
    rule = nc.rules.stdp(0.01, 0.008, bounds=(0, 0.5))
    circuit.connect(*ends, rng.uniform(0, 0.3, (20, 100)), rule=rule)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nc.NeurocompWarning)  # that other tools would not learn
        circuit.build().write_nir(folder / "net.nir")
    np.save(folder / "x.npy", rng.random((100, 10, 100)) < 0.05)


def seconds(command: str, folder: Path, cache: str) -> float:
    environment = os.environ | {"NEUROCOMP_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
    program, start = Path(sys.executable).with_name("neurocomp"), time.perf_counter()
    subprocess.run(
        [program, *command.split()], cwd=folder, env=environment, capture_output=True, check=True
    )
    return time.perf_counter() - start


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        for command in [f"experiment {name}" for name in sys.argv[1:]] or COMMANDS:
            with TemporaryDirectory() as cache:
                cold, warm = (seconds(command, Path(scratch), cache) for _ in range(2))
            print(f"{command:55} cold {cold:4.1f} s, warm {warm:4.1f} s", flush=True)
