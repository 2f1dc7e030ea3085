"""neurocomp against its peers, one after another in a single run. Use `make benchmark`."""

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import side_neurocomp
import workloads
from rich.console import Console
from rich.table import Table

import neurocomp as nc

PEERS = {"inference": ("snntorch", "lava"), "learning": ("brian2", "snntorch", "lava")}
# The sides differ in arithmetic and in small conventions, so their spikes do too.
SPIKE_TOLERANCE = 0.25


def measure(python: str, side: str, workload: str, program: Path) -> list[dict[str, Any]]:
    print(f"{workload}: {side}", file=sys.stderr)
    script = Path(__file__).with_name(f"side_{side}.py")
    output = subprocess.check_output([python, script, workload, program], text=True, timeout=1800)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return [row | {"side": side, "rate": statistics.median(row["rates"])} for row in rows]


def compare(name: str, brian_python: str, folder: Path) -> bool:
    workload, learn = getattr(workloads, name)(), name == "learning"
    program, path = side_neurocomp.compiled(workload, learn), folder / f"{name}.ncp"
    program.save(path)
    ours = nc.run(program, workload.spikes, learn=learn).output
    rows = measure(sys.executable, "neurocomp", name, path)
    for peer in PEERS[name]:
        settings = measure(brian_python if peer == "brian2" else sys.executable, peer, name, path)
        for row in settings:
            print(f"  {row['setting']}: {row['rate']:,.0f} a second", file=sys.stderr)
        rows.append(max(settings, key=lambda row: row["rate"]))

    columns = "side", "setting", "sample-steps/s", "spread", "spikes", "our lead"
    table, same_work = Table(*columns, title=name, box=None), True
    for row in rows:
        spikes = row["spikes"] / ours[: row["steps"], : row["samples"]].sum()
        same_work &= bool(abs(spikes - 1) <= SPIKE_TOLERANCE)
        table.add_row(
            row["side"],
            row["setting"],
            f"{row['rate']:,.0f}",
            f"{np.ptp(row['rates']) / row['rate']:.0%}",
            f"{spikes:.2f}",
            f"{rows[0]['rate'] / row['rate']:,.1f}x",
        )
    Console(width=100).print(table, f"output spikes a step: {ours.sum(axis=2).mean():.2f}\n")
    return same_work


def start_up(folder: Path) -> None:
    """Whole processes, with the kernel cache warm."""
    workload = workloads.inference()
    np.save(folder / "x.npy", workload.spikes[:, :10])
    command = [Path(sys.executable).with_name("neurocomp"), "run", "inference.ncp", "x.npy"]
    for label, arguments in (
        ("import neurocomp", [sys.executable, "-c", "import neurocomp"]),
        ("neurocomp run, 10 samples", [*command, "-o", "out.npz"]),
    ):
        seconds, _ = workloads.timed(lambda a=arguments: subprocess.check_output(a, cwd=folder))
        print(f"{label}: {statistics.median(seconds):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brian-python", required=True, help="a Python that has Brian2")
    brian = parser.parse_args().brian_python
    with TemporaryDirectory() as scratch:
        fair = [compare(name, brian, Path(scratch)) for name in PEERS]
        start_up(Path(scratch))
    if not all(fair):
        sys.exit("The sides did not do the same work: their spike counts differ.")
