"""Large Lava networks in Lava, and through `nc.from_lava`. Name some to run only those.

Both run one sample, and neither's start-up is timed. Their results are compared first.
"""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import neurocomp as nc

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
nc.import_lava()

import lava_networks as built  # noqa: E402
import lava_oracle  # noqa: E402

LAVA_STEPS, REPEATS = 200, 5


def classifier(c):
    first, second = (
        built.Dense(weights=c.weights(512, 784, low=-190)),
        built.Dense(weights=c.weights(10, 512, low=-170)),
    )
    c.chain(first, c.lif(512, vth=4000), second, c.lif(10, vth=4000), rate=0.064)


def reservoir(c):
    matrix = built.csr_matrix(c.weights(4000, 4000, low=-220) * (c.rng.random((4000, 4000)) < 0.02))
    cells = c.lif(4000, vth=2500)
    c.chain(built.Dense(weights=c.weights(4000, 200, low=-190)), cells, rate=0.05)
    built.join(cells, built.Sparse(weights=matrix), cells)


def delays(c):
    dense = built.DelayDense(
        weights=c.weights(400, 784, low=-190), delays=c.weights(400, 784, low=0, high=16)
    )
    c.chain(dense, c.lif(400, vth=4000), rate=0.05)


def convolutions(c):
    first = built.Conv(weight=c.weights(16, 3, 3, 2, low=-190), input_shape=(32, 32, 2), padding=1)
    second = built.Conv(
        weight=c.weights(32, 3, 3, 16, low=-190), input_shape=(32, 32, 16), stride=2, padding=1
    )
    c.chain(first, c.lif(32, 32, 16, vth=900), second, c.lif(16, 16, 32, vth=1500), rate=0.05)


def _learner(c, rule, kind=built.LIF):
    weights = c.weights(400, 784, low=0, high=100)
    dense = built.LearningDense(
        weights=weights, learning_rule=rule, sign_mode=built.SignMode.EXCITATORY
    )
    cells = c.lif(400, kind=kind, du=4095, dv=40, vth=25000, learning_rule=rule)
    c.chain(dense, cells, rate=0.009)
    cells.s_out.connect(dense.s_in_bap)
    return dense, cells


def stdp(c, epoch=1):
    _learner(c, built.STDPLoihi(2**-4, 1, -1, 20, 20, t_epoch=epoch, rng_seed=1))


def rewarded(c, epoch=1):
    rule = built.RewardModulatedSTDP(1, 1, -1, 20, 20, 16, 16, 0.125, t_epoch=epoch, rng_seed=1)
    dense, cells = _learner(c, rule, built.RewardLIF)
    c.source(np.repeat(c.events((1,), 0.05), 400, axis=1)).connect(cells.a_third_factor_in)
    cells.s_out_y1.connect(dense.s_in_y1)
    cells.s_out_y2.connect(dense.s_in_y2)


NETWORKS = {f.__name__: f for f in (classifier, reservoir, delays, convolutions, stdp, rewarded)}
NETWORKS |= {f"{f.__name__}_epoch_8": partial(f, epoch=8) for f in (stdp, rewarded)}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(name):
    case = built.Case(steps=LAVA_STEPS)
    NETWORKS[name](case)
    program, x = case.program(), case.x["input"].astype(bool)[:, None]
    sink, run = case.sink(case.outputs["output"]), lava_oracle.start(case)
    try:
        run(LAVA_STEPS)
        ours = nc.run(program, x, learn=True)
        assert np.array_equal(ours.output[:, 0], np.moveaxis(sink.data.get(), -1, 0))
        for process in case.processes():
            if isinstance(process, built.LearningDense):
                assert np.array_equal(ours.weights[process.name], process.weights.get())
        theirs = LAVA_STEPS / min(seconds(partial(run, LAVA_STEPS)) for _ in range(3))
    finally:
        case.root.stop()
    long = np.concatenate([x] * 25)
    work = partial(nc.run, program, long, learn=True)
    fired = work().output.mean()
    speed = len(long) / statistics.median(seconds(work) for _ in range(REPEATS))
    print(
        f"{name:18} Lava {theirs:7,.1f} steps/s, neurocomp {speed:9,.0f}: {speed / theirs:6,.0f}x; "
        f"{fired:.1%} of the output fires; {len(program.placement.sites)} cores",
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or NETWORKS:
        measure(name)
