"""Slow feature analysis, after Wiskott and Sejnowski 2002, by a rate rule and by STDP.

Both inputs change quickly, but x1 - x2**2 is a slow sine. A rate cell finds it among their
products. So does a Poisson neuron with a symmetric STDP window (Sprekeler et al. 2007): the window
is a low-pass filter, and of white signals the slowest has most variance left after it.
"""

from typing import TYPE_CHECKING

import numpy as np

import neurocomp as nc
from neurocomp.experiments import Experiment, Run, Trial, at_least
from neurocomp.experiments.representation.slowness import (
    exact_weights,
    falling_pace,
    slow_layer,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEP = 0.04  # of t
SIGNALS = 5
REST, DEPTH = 0.5, 0.25  # spikes a step: without a signal, and more for each deviation of it
REPEATS = 400  # of the test, to measure a firing rate


@nc.neurons.define
def linear_poisson(n: nc.neurons.Soma) -> nc.expr.Expr:
    n.membrane = REST + n.input
    return n.uniform() < n.membrane


@nc.rules.define
def symmetric_stdp(
    s: nc.rules.Synapse,
    rate: float = 0.01,
    tau: float = 8.0,
    bounds: tuple[float, float] = (-0.6, 0.6),
) -> nc.expr.Expr:
    """Pairs in either order potentiate, less what chance gives. Oja's decay limits the weights."""
    pre, post = s.pre - REST, s.post - REST
    x, y = (s.average(spikes, tau, limits=(-REST, REST)) for spikes in (pre, post))
    return rate * s.factor("pace", limits=(0, 1)) * (post * x + pre * s.before(y) - 4 * y * y * s.w)


def network(rng: np.random.Generator) -> nc.Network:
    circuit, weights = nc.Circuit(), rng.uniform(-0.4, 0.4, (2, 1, SIGNALS))
    slow_layer(circuit, "rate", circuit.input("signals", SIGNALS), weights[0], rate=0.02, bound=2)
    cell = circuit.population("stdp", 1, linear_poisson())
    spikes = circuit.input("spikes", 2 * SIGNALS)
    circuit.connect(spikes, cell, np.hstack([weights[1], -weights[1]]), rule=symmetric_stdp())
    circuit.output(cell)
    return circuit.build()


def products(t: np.ndarray, phase: float = 0.0) -> np.ndarray:
    x2 = np.cos(11 * t + phase)
    x1 = np.sin(t) + x2**2
    return np.stack([x1, x2, x1 * x1, x1 * x2, x2 * x2], axis=1)


def run_once(trial: Trial) -> Run:
    rng, steps = trial.rng, trial.size(20_000, 200_000)
    seen = products(STEP * np.arange(steps))
    seen = rng.permutation(seen) if trial.is_control else seen
    mean, spread, white = seen.mean(axis=0), seen.std(axis=0), nc.stimuli.sphering(seen)

    def inputs(signals: np.ndarray, repeats: int) -> dict[str, np.ndarray]:
        """One afferent fires more with each white signal, and another less."""
        centred = np.repeat((signals - mean)[:, None], repeats, axis=1)
        rates = np.clip(REST + DEPTH * centred @ np.hstack([white, -white]), 0, 1)
        return {"signals": centred / spread, "spikes": nc.stimuli.poisson(rates, rates.shape, rng)}

    model = trial.compile(network(rng), input_range={"signals": (-4, 4)})
    model = trial.run(model, inputs(seen, 1) | {"pace": falling_pace(steps)}, learn=True).model

    t = np.arange(0, 2 * np.pi, STEP)
    test = products(t, phase=rng.uniform(0, np.pi))
    outputs = trial.run(model, inputs(test, REPEATS)).outputs
    found = {name: values.mean(axis=(1, 2)) for name, values in outputs.items()}
    found["exact"] = test @ exact_weights(seen, np.diff(seen, axis=0), 1)[:, 0]
    found = {name: (y - y.mean()) / (y.std() or 1) for name, y in found.items()}
    correlations = {name: float(nc.measures.cosine(y, np.sin(t))) for name, y in found.items()}

    def draw(given: "Axes", learned: "Axes") -> None:
        given.plot(t, test[:, :2], linewidth=0.9, label=["$x_1$", "$x_2$"])
        given.set(xlabel="t", ylabel="input")
        given.legend(ncols=2)
        for name, style in ("stdp", "C1."), ("rate", "C0"), ("exact", "k--"):
            learned.plot(t, found[name] * np.sign(correlations[name]), style, label=name)
        learned.set(xlabel="t", ylabel="output (deviations)")
        learned.legend()

    return Run({f"{name}_correlation": abs(r) for name, r in correlations.items()}, draw)


EXPERIMENT = Experiment(
    name="slow-features",
    title="Slow features, by a rate rule and by STDP",
    paper="Wiskott and Sejnowski 2002; Sprekeler, Michaelis and Wiskott 2007",
    published="From x1 = sin t + cos² 11t and x2 = cos 11t, the slowest quadratic function is "
    "sin t. On white input, STDP with a symmetric low-pass window finds the same.",
    differences="The rate cell learns online by a local rule, with the batch solution as the "
    "reference. The spiking cell's EPSP lasts one step, and Oja's decay replaces normalisation. "
    "The test shifts the fast signal's phase.",
    control="the same inputs in shuffled order",
    host="forms and standardises the five products, whitens them and draws spikes for STDP, lowers "
    "the learning rate, and solves the reference",
    profile="loihi2",
    criterion={"rate_correlation": at_least(0.9), "stdp_correlation": at_least(0.9)},
    run_once=run_once,
)
