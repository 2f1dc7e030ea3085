"""`nc.validate`, explanation included, against one snntorch pass over the same samples."""

import statistics
import time
import tracemalloc
from dataclasses import replace

import numpy as np
import side_snntorch
import torch
import workloads

import neurocomp as nc

SAMPLES = 10_000


def main() -> None:
    workload = workloads.inference()
    size = workload.spikes.shape[1]
    x = np.tile(workload.spikes, (1, SAMPLES // size, 1))
    network = nc.from_snntorch(side_snntorch.build(workload), torch.zeros(1, x.shape[2]))
    program = nc.compile(network, calibration=workload.spikes[:, :256])
    labels = nc.run(network, x, summed=True).output[0].argmax(axis=1)

    start = time.perf_counter()
    print(
        nc.validate(program, x, labels),
        f"first call: {time.perf_counter() - start:.2f} s",
        sep="\n",
    )
    seconds, _ = workloads.timed(lambda: nc.validate(program, x, labels), 3)
    print(f"nc.validate, {SAMPLES:,} samples: {statistics.median(seconds):.2f} s")
    for samples in (size, SAMPLES):
        tracemalloc.start()
        nc.validate(program, x[:, :samples], labels[:samples])
        print(f"peak memory, {samples:,} samples: {tracemalloc.get_traced_memory()[1] >> 20} MiB")
        tracemalloc.stop()
    for setting, seconds, _ in side_snntorch.passes(replace(workload, spikes=x), repeats=1):
        print(f"snntorch, {setting}: {seconds[0]:.2f} s")


if __name__ == "__main__":
    main()
