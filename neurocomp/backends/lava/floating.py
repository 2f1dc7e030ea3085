"""A float network laid out for Lava's floating-point models, with nothing approximated."""

from dataclasses import replace

import numpy as np

from neurocomp.backends.lava.layout import Layout, Link, OwnRule, Stage, StockLif
from neurocomp.network import Connection, Network, Population
from neurocomp.neurons import lif
from neurocomp.timing import Timing, align
from neurocomp.wiring import DENSE

_LIKE_LAVAS_LIF = {lif("zero", delay, synaptic=s) for delay in (False, True) for s in (False, True)}


def float_layout(network: Network) -> Layout:
    timing = align(network)
    lags = timing.lags
    # A weight must have changed before the model's next step, even if a third factor comes late.
    while any(
        timing.rule_lag(network, c) >= lags[c.target] + timing.period for c in network.connections
    ):
        timing = replace(timing, period=timing.period + 1)

    stages, links = [], []
    for p in network.populations:
        payload = p.neuron.membrane if p.name in network.sent_membranes else None
        stock = _stock_lif(p) if timing.period == 1 and payload is None else None
        stages.append(Stage(p, lags[p.name], stock, payload))
        links += [_link(network, c, timing) for c in network.into(p.name)]
        if (bias := network.bias(p.name).astype(np.float64)).any():
            links.append(Link(None, None, p.name, bias[:, None], DENSE, timing.bias_wait(p.name)))
    return Layout(network, stages, links, timing.period)


def _link(network: Network, c: Connection, timing: Timing) -> Link:
    rule = None
    if c.rule:
        lag, readings = timing.rule_lag(network, c), list(timing.readings(network, c).values())
        rule = OwnRule(c.rule.plasticity, lag, readings, network.slow_state(c))
    ends, weights = (c.name, c.source, c.target), c.weights.astype(np.float64)
    return Link(*ends, weights, c.wiring, timing.wait(c), c.signal, True, rule, receptor=c.receptor)


def _stock_lif(population: Population) -> StockLif | None:
    neuron, values = population.neuron, population.parameters
    if (
        neuron not in _LIKE_LAVAS_LIF
        or population.dendrites > 1
        or any(np.ptp(each) for each in values.values())
        or values["threshold"][0] <= 0  # it would fire before its first input has arrived
    ):
        return None
    shared = {"alpha": 0.0} | {key: float(each[0]) for key, each in values.items()}
    arguments = {"du": 1 - shared["alpha"], "dv": 1 - shared["beta"], "vth": shared["threshold"]}
    current = neuron.updates[0] if "alpha" in values else neuron.input
    return StockLif([np.arange(population.size)], [arguments], current, neuron.voltage)
