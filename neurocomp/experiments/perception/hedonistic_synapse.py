"""XOR from synapses that seek reward, after Seung 2003.

A synapse releases at random. It remembers whether it lately released more or less than it expected,
and when reward comes it moves its odds that way. No chip has such synapses, so each is a relay
neuron, and the log odds are the weight that leads to it.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

import neurocomp as nc
from neurocomp.experiments import Experiment, Run, Trial, at_least, show_raster

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STEP_MS, STEPS = 10.0, 50  # of a pattern
ON = 40 * STEP_MS / 1000  # the chance of a spike, in an input whose bit is 1
KEPT = math.exp(-STEP_MS / 20)  # of the eligibility, in a step
PATTERNS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
WORTH = np.array([-1.0, 1.0, 1.0, -1.0])  # of an output spike
LOG_ODDS = -3.0, 3.0
ENOUGH_SPIKES = 15  # to answer 1: about half of what a rewarded pattern comes to get


@nc.neurons.define
def release_site(n: nc.neurons.Soma) -> nc.expr.Expr:
    spike, chance = n.receptor("spike") > 0.5, nc.expr.sigmoid(nc.expr.clip(n.input, *LOG_ODDS))
    releases, eligibility = spike & (n.uniform() < chance), n.state("eligibility", limits=(-4, 4))
    n.membrane = n.update(eligibility, KEPT * eligibility + releases - spike * chance)
    return releases


@nc.rules.define
def hedonism(
    s: nc.rules.Synapse, rate: float, bounds: tuple[float, float] = LOG_ODDS
) -> nc.expr.Expr:
    reward = s.factor("occasion") * s.factor("worth")
    return rate * reward * s.voltage  # a site's membrane is its eligibility


def network(
    inputs: int, hidden: int, rate: float, occasion: str, rng: np.random.Generator
) -> nc.Network:
    """Reward comes with each spike of `occasion`."""
    from scipy import sparse

    circuit, sizes = nc.Circuit(), {"bits": inputs, "hidden": hidden, "output": 1}

    def connect(source: str, target: str, excitation: float, inhibition: float) -> None:
        shape = sizes[target], sizes[source]
        means = np.resize([excitation, -inhibition], shape)  # every other cell inhibits
        sites = circuit.population(f"{source} sites", means.size, release_site())
        axons = sparse.csr_array(np.tile(np.eye(sizes[source]), (sizes[target], 1)))
        circuit.connect(source, sites, axons, receptor="spike")
        # The stronger kind starts out less reliable, or it would silence the cells.
        odds = rng.uniform(-0.5, 0.5, shape) - np.log(np.abs(means) / excitation)
        factors = {"occasion": occasion}
        circuit.connect(
            source, sites, axons * odds.reshape(-1, 1), rule=hedonism(rate), factors=factors
        )
        amplitudes = means / math.sqrt(sizes[source]) * rng.gamma(4, 1 / 4, shape)
        circuit.connect(sites, target, sparse.block_diag(amplitudes[:, None]))

    circuit.input("bits", inputs)
    circuit.input("clock", 1)
    for name in ("hidden", "output"):
        circuit.population(name, sizes[name], nc.neurons.leaky(beta=0.6))
    connect("bits", "hidden", excitation=7.5, inhibition=45)
    connect("hidden", "output", excitation=2.25, inhibition=0.5)
    circuit.output("output")
    return circuit.build()


def stimuli(epochs: int, inputs: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """An epoch shows each pattern once."""
    rates = ON * np.tile(np.repeat(PATTERNS, inputs // 2, axis=1), (epochs, 1))
    return {
        "bits": nc.stimuli.poisson(rates, (STEPS, *rates.shape), rng),
        "clock": nc.stimuli.poisson(ON, (STEPS, len(rates), 1), rng),
        "worth": np.tile(WORTH[:, None], (STEPS, epochs, 1)),
    }


def run_once(trial: Trial) -> Run:
    rng = trial.rng
    inputs, hidden, epochs, rate = trial.size((16, 16, 170, 0.16), (60, 60, 400, 0.08))
    start = network(inputs, hidden, rate, "clock" if trial.is_control else "output", rng)
    naive = trial.compile(start, stimuli(2, inputs, rng))
    training = trial.run(naive, stimuli(epochs, inputs, rng), learn=True, summed=True)
    spikes = trial.run(training.model, stimuli(25, inputs, rng)).output.reshape(
        STEPS, -1, len(PATTERNS)
    )
    is_right = (spikes.sum(axis=0) >= ENOUGH_SPIKES) == (WORTH > 0)

    def draw(course: Axes, raster: Axes) -> None:
        names, seconds = [f"{a}{b}" for a, b in PATTERNS], STEPS * STEP_MS / 1000
        hertz = training.output.reshape(-1, 10, len(PATTERNS)).mean(axis=1) / seconds
        course.plot(np.arange(5, epochs, 10), hertz, label=names)
        course.axhline(ENOUGH_SPIKES / seconds, color="0.5", linestyle=":")
        course.set(xlabel="epoch", ylabel="output (Hz)")
        course.legend(ncols=2)
        show_raster(raster, spikes.transpose(2, 0, 1).reshape(len(PATTERNS) * STEPS, -1), STEP_MS)
        raster.set_xticks(1000 * seconds * (np.arange(len(PATTERNS)) + 0.5), names)
        raster.set(xlabel="input after learning, 500 ms each", ylabel="test trial")

    return Run({"accuracy": is_right.mean()}, draw)


EXPERIMENT = Experiment(
    name="hedonistic-synapse",
    title="XOR from hedonistic synapses",
    paper="Seung 2003",
    published="A 60-60-1 spiking network learns XOR if each output spike is rewarded or punished.",
    differences="Each synapse is a relay neuron. The network is 16-16-1, and 60-60-1 with "
    "`--full`. Cells take currents in steps of 10 ms. Inhibition of the hidden cells is six times "
    "as strong as excitation, and that of the output is weak. The answer is 1 from 30 Hz.",
    control="the same rewards and punishments, at random times in place of the output's spikes",
    host="encodes the bits as spikes, and says whether an output spike earns reward or punishment",
    profile="loihi2",
    criterion={"accuracy": at_least(0.9)},
    run_once=run_once,
)
