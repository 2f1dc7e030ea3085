"""The speed of each kind of rule, of a user's copy of one, and of `Runner.step`."""

import statistics
import warnings

import numpy as np
import snntorch as snn
import torch
from scipy import sparse
from timing import timed

import neurocomp as nc

rng = np.random.default_rng(0)
STEPS, INPUTS, CELLS = 20_000, 784, 400


@nc.rules.define
def own_stdp(s, bounds=(0, 0.1)):
    x, y = s.trace(s.pre, 20), s.trace(s.post, 20)
    return 0.001 * s.post * x - 0.0012 * s.before(y) * s.pre


@nc.rules.define
def own_triplet(s, bounds=(0, 0.1)):
    r1, r2, o1, o2 = (
        s.trace(s.pre, 16.8),
        s.trace(s.pre, 101),
        s.trace(s.post, 33.7),
        s.trace(s.post, 125),
    )
    return s.post * r1 * (5e-10 + 6e-4 * s.before(o2)) - s.pre * s.before(o1) * (
        7e-4 + 2e-5 * s.before(r2)
    )


R, BOUNDS = nc.rules, (0, 0.1)
RULES = {
    "stdp": R.stdp(0.001, 0.0012, bounds=BOUNDS),
    "stdp, a user's": own_stdp(),
    "triplet": R.triplet(5e-10, 6e-4, 7e-4, 2e-5, bounds=BOUNDS),
    "triplet, a user's": own_triplet(),
    "multiplicative": R.multiplicative_stdp(0.001, 0.0012, bounds=BOUNDS),
    "power law": R.power_law_stdp(0.0003, 6, bounds=BOUNDS),
    "trace rule": R.trace_rule(0.001, bounds=BOUNDS),
    "voltage": R.voltage(1e-4, 1e-4, 0, 3, bounds=BOUNDS),
    "reward-modulated": R.reward_modulated(1e-5, bounds=BOUNDS),
    "stdp, 10% sparse": R.stdp(0.001, 0.0012, bounds=BOUNDS),
}


def seconds(work):
    return statistics.median(timed(work, 5).seconds)


def learning(name, rule):
    is_sparse, steps = "sparse" in name, STEPS // (1 if "stdp" in name or "triplet" in name else 10)
    circuit, weights = nc.Circuit(), rng.uniform(*BOUNDS, (CELLS, INPUTS))
    weights = (
        sparse.csr_array(weights * (rng.random(weights.shape) < 0.1)) if is_sparse else weights
    )
    cells = circuit.population("cells", CELLS, nc.neurons.leaky(0.95, 0.7 if is_sparse else 7.0))
    circuit.connect(circuit.input("x", INPUTS), cells, weights, rule=rule)
    network, x = circuit.build(), {"x": rng.random((steps, 1, INPUTS)) < 0.009}
    x |= {name: np.ones((steps, 1, 1)) for name in network.teaching_inputs}
    program = nc.compile(network, calibration=x)
    fixed, exact = (
        steps / seconds(lambda m=m: nc.run(m, x, learn=True, summed=True))
        for m in (program, network)
    )
    fired = nc.run(program, x, learn=True, summed=True).output.sum() / steps
    kind = "stock" if program.stock else "generated"
    print(
        f"{name:20}{kind:10}{fixed:10,.0f} fixed {exact:10,.0f} float steps/s, {fired:.1f} post "
        f"spikes a step"
    )


def stepping(label, layer, neuron):
    model = torch.nn.Sequential(layer, neuron)
    x = (rng.random((2000, 1, layer.in_features)) < 0.05).astype(np.float32)
    program = nc.compile(nc.from_snntorch(model, x[0]), calibration=x)
    runner, tensors = nc.Runner(program), torch.tensor(x)
    ours, theirs = seconds(lambda: [runner.step(each) for each in x]), []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        for peer in (model, torch.compile(model)):
            with torch.no_grad():
                theirs.append(seconds(lambda p=peer: [p(each) for each in tensors[:500]]) * 4)
    print(
        f"{label:28}Runner.step {ours * 500:.1f} us, snntorch {min(theirs) * 500:.0f} us compiled "
        f"and {min(theirs[::2]) * 500:.0f} us plain: {min(theirs) / ours:.1f}x and "
        f"{min(theirs[::2]) / ours:.1f}x"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, rule in RULES.items():
        learning(name, rule)
    stepping("784 to 1,000", torch.nn.Linear(784, 1000), snn.Leaky(0.9, init_hidden=True))
    recurrent = snn.RLeaky(0.9, linear_features=1000, init_hidden=True)
    stepping("100 to 1,000 recurrent", torch.nn.Linear(100, 1000), recurrent)
