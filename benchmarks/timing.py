"""How every side times itself and reports. Needs only the standard library."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Timing(NamedTuple):
    seconds: list[float]  # of each warm call
    cold: float  # of the first, with whatever it compiles
    result: Any


def timed(work: Callable[[], Any], repeats: int = 7, enough: float = 2.0) -> Timing:
    """At least three warm calls, and then no more once they have taken `enough` seconds."""
    start = time.perf_counter()
    result, cold, seconds = work(), time.perf_counter() - start, []
    while len(seconds) < repeats and (len(seconds) < 3 or sum(seconds) < enough):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return Timing(seconds, cold, result)


def peak_mib() -> float:
    """`getrusage` would count the parent's peak too."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def report(setting: str, timing: Timing, steps: int, samples: int) -> None:
    """The result is the output's spikes over the workload's first `steps` and `samples`."""
    row = {"setting": setting, "steps": steps, "samples": samples, "spikes": float(timing.result)}
    rates = [steps * samples / seconds for seconds in timing.seconds]
    print(json.dumps(row | {"rates": rates, "cold": timing.cold, "mib": peak_mib()}), flush=True)
