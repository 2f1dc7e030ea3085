"""Memory and time to simulate a million neurons with 100 million sparse synapses, from a file."""

import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import numpy as np
from timing import peak_mib

import neurocomp as nc


def prepare(path: str) -> None:
    from placement import NETWORKS

    nc.compile(NETWORKS["sparse 1,000,000"]()).save(path)


def measure(path: str, arithmetic: str) -> None:
    model = nc.load(path) if arithmetic == "fixed point" else nc.load(path).network
    rates = np.full((1, 1_000_000), 0.02, np.float32)
    for steps in (1, 100, 1000):
        start = time.perf_counter()
        fired = nc.run(model, nc.data.rate(rates, steps), summed=True).output.mean() / steps
        seconds = time.perf_counter() - start
        print(
            f"{arithmetic}, {steps} steps: {seconds:.2f} s, {peak_mib():,.0f} MiB, rate {fired:.4f}"
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        (measure if sys.argv[2:] else prepare)(*sys.argv[1:])
    else:
        with TemporaryDirectory() as folder:
            for kind in ([], ["fixed point"], ["float"]):
                subprocess.run([sys.executable, __file__, f"{folder}/net.ncp", *kind], check=True)
