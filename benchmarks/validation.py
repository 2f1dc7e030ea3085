"""`nc.validate`, explanation included, against one snntorch pass over the same samples."""

import statistics
import tracemalloc

import models
import numpy as np
import side_snntorch
from timing import timed

import neurocomp as nc

SAMPLES = 10_000


def main() -> None:
    model, spikes = models.build("dense")
    models.set_thresholds(model, spikes)
    x = np.tile(spikes, (1, SAMPLES // (size := spikes.shape[1]), 1))
    network = nc.from_snntorch(model, x[0, :2])
    program = nc.compile(network, calibration=x[:, :256])
    labels = nc.run(network, x, summed=True).output[0].argmax(axis=1)

    seconds, cold, report = timed(lambda: nc.validate(program, x, labels), 3)
    print(
        f"{report}\n{SAMPLES:,} samples: {statistics.median(seconds):.2f} s, at first {cold:.2f} s"
    )
    for samples in (size, SAMPLES):
        tracemalloc.start()
        nc.validate(program, x[:, :samples], labels[:samples])
        print(f"peak memory, {samples:,} samples: {tracemalloc.get_traced_memory()[1] >> 20} MiB")
        tracemalloc.stop()
    for setting, timing in side_snntorch.passes(model, x):
        print(f"snntorch, {setting}: {statistics.median(timing.seconds):.2f} s")


if __name__ == "__main__":
    main()
