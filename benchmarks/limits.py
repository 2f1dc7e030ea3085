"""How near the two main kernels come to a bare loop that adds rows, and whether they vectorise."""

import os
import re
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import side_neurocomp
from numba import njit
from timing import timed

import neurocomp as nc

VECTOR = re.compile(
    r"^\s*v?p?(add|mul|min|max|sra|cmp)\w*\s.*%[yz]mm|\bv\d+\.(8h|4s)", re.MULTILINE
)


@njit
def add_rows(weights, rows, total):
    for row in rows:
        for j in range(total.size):
            total[j] += weights[row, j]


def seconds(work) -> float:
    return statistics.median(timed(work).seconds)


def compare(name: str, folder: Path) -> None:
    """Everything else that a run does counts against it: input, neurons, traces and output."""
    side_neurocomp.prepare(name, folder)
    program, x = nc.load(folder / "net.ncp"), side_neurocomp.load_input(folder)["input"]
    weights = program.synapses[0].mantissas.T.copy()
    rows, total = np.nonzero(x)[2].astype(np.uint32), np.zeros(weights.shape[1], np.int16)
    additions = len(rows) * total.size
    bare = additions / seconds(lambda: add_rows(weights, rows, total))
    if program.network.learns:  # a row changes with each pre spike, and a column with each post
        additions = 2 * additions + nc.run(program, x, learn=True).output.sum() * len(weights)
    ours = additions / seconds(lambda: nc.run(program, x, learn=True, threads=1))
    print(
        f"{name}, one thread: {ours / 1e9:.1f} G synaptic additions a second, bare {bare / 1e9:.1f}"
    )


def check_assembly() -> None:
    counts = dict.fromkeys(("add_double_tile(", "is_live", "spikes[t, b"), 0)
    for name, module in list(sys.modules.items()):
        if name.startswith("neurocomp_kernel_") and "float32" not in (
            source := Path(module.__file__).read_text().split("def kernel")[1]
        ):
            found = len(VECTOR.findall(module.kernel._library.get_asm_str()))
            counts |= {mark: min(counts[mark] or found, found) for mark in counts if mark in source}
    print("Vector instructions in the synapse, rule and neuron kernels:", *counts.values())
    if not all(counts.values()):
        sys.exit("A kernel does not vectorise.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        os.environ["NEUROCOMP_CACHE_DIR"] = scratch  # a cached kernel has no assembly
        for workload in ("dense", "pair STDP"):
            compare(workload, Path(scratch))
        check_assembly()
