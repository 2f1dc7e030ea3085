"""neurocomp against its peers, each in a process of its own, in one run. Use `make benchmark`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

# The least lead over each peer, for fixed point. Float must have half of it, and at least 1.
TARGETS: dict[str, dict[str, float]] = {
    "dense": {"snntorch": 10, "lava": 2},
    "dense, 0.1% active": {"snntorch": 10},
    "dense, 10% active": {"snntorch": 10},
    "dense, 50% active": {"snntorch": 2},
    "dense, 100 neurons": {"snntorch": 10},
    "dense, 100,000 neurons": {"snntorch": 10},
    "dense, batch 32, 1,000 steps": {"snntorch": 10},
    "real, constant": {"snntorch": 5},
    "real, changing": {"snntorch": 1},
    "one sample": {"snntorch": 20},
    "Runner.step": {"snntorch": 20},
    "convolution on events": {"snntorch": 4},
    "convolution on images": {"snntorch": 2},
    "recurrent, 40": {"snntorch": 5},
    "recurrent, 1,000": {"snntorch": 5},
    "CUBA, 4,000": {"brian2": 2},
    "CUBA, 40,000": {"brian2": 2},
    "pair STDP": {"brian2": 5, "bindsnet": 100, "snntorch": 2, "lava": 2000},
    "sparse triplet": {"brian2": 2},
    "sparse reward-modulated": {"brian2": 2},
    "sparse inhibitory": {"brian2": 2},
    "first result": {"brian2": 1},
}
# The sides differ in arithmetic and in small conventions, so their spikes do too.
SPIKE_TOLERANCE = 0.25


def side(name: str, *arguments: Any, peers: Path, **variables: Any) -> dict[str, Any]:
    """Its fastest setting, with the least time that any took from cold."""
    python = peers / "bin" / "python" if name == "brian2" else sys.executable
    command = [python, Path(__file__).with_name(f"side_{name}.py"), *arguments]
    environment = os.environ | {"PYTHONPATH": peers / "bindsnet"} | variables
    output = subprocess.check_output(command, text=True, env=environment, timeout=1800)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    rows = [row | {"side": name, "rate": statistics.median(row["rates"])} for row in rows]
    best = max(rows, key=lambda row: row["rate"], default={})
    return best and best | {"first": min(row["cold"] for row in rows)}


def compare(name: str, peers: Path, table: Table) -> bool:
    with TemporaryDirectory() as scratch:
        side("neurocomp", name, scratch, "prepare", peers=peers)
        ours = [
            side(
                "neurocomp",
                name,
                scratch,
                kind,
                peers=peers,
                NEUROCOMP_CACHE_DIR=Path(scratch, kind),
            )
            for kind in ("fixed point", "float")
        ]
        others = [side(peer, name, scratch, peers=peers) for peer in TARGETS[name]]
        counts, same_work = np.load(Path(scratch, "fixed point.npy")), True
    for row in ours + others:
        spikes = row["spikes"] / counts[: row["steps"], : row["samples"]].sum()
        same_work &= bool(abs(spikes - 1) <= SPIKE_TOLERANCE)
        leads = ["", ""]
        for number, own in enumerate(ours if row in others else ()):
            lead = (
                row["first"] / own["first"] if name == "first result" else own["rate"] / row["rate"]
            )
            target = max(TARGETS[name][row["side"]] / (1 + number), 1)
            leads[number] = f"{lead:,.1f}x" + f" MISSES {target:g}" * (lead < target)
        figures = f"{row['rate']:,.0f}", f"{np.ptp(row['rates']) / row['rate']:.0%}"
        figures += f"{row['cold']:.1f}", f"{row['mib']:,.0f}", f"{spikes:.2f}"
        cells = name * (row is ours[0]), f"{row['side']}, {row['setting']}", *figures, *leads
        table.add_row(*cells)
        print(*cells, sep=" | ", file=sys.stderr)
    return same_work


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the environment with Brian2")
    parser.add_argument("only", nargs="*", help="run only the workloads whose names begin so")
    options = parser.parse_args()
    columns = "sample-steps/s", "spread", "cold s", "MiB", "spikes", "fixed lead", "float lead"
    results = Table("workload", "side", *columns, box=None)
    names = [name for name in TARGETS if name.startswith(tuple(options.only or [""]))]
    unfair = [name for name in names if not compare(name, options.peers, results)]
    Console(width=170).print(results)
    if unfair:
        sys.exit(f"The sides' spike counts differ, so they did not do the same work: {unfair}")
