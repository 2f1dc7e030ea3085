"""neurocomp through `nc.run`, with every conversion inside the timing."""

from functools import partial

import side_snntorch
import workloads
from workloads import A_MINUS, A_PLUS, TAU, W_MAX, Workload, report, timed

import neurocomp as nc


def compiled(workload: Workload, learn: bool) -> nc.Program:
    model = side_snntorch.build(workload)
    if learn:
        nc.attach(model[0], nc.rules.stdp(A_PLUS, A_MINUS, TAU, TAU, bounds=(0, W_MAX)))
    network = nc.from_snntorch(model, workload.spikes[0, :1])
    return nc.compile(network, "loihi2-stock", calibration=workload.spikes[:, :50])


def measure(workload: Workload, learn: bool) -> None:
    program, x = compiled(workload, learn), workload.spikes
    for setting, model in (("fixed point", program), ("float", program.network)):
        seconds, result = timed(partial(nc.run, model, x, learn=learn), 21)
        report(setting, seconds, *x.shape[:2], result.output.sum())


if __name__ == "__main__":
    workloads.main(inference=partial(measure, learn=False), learning=partial(measure, learn=True))
