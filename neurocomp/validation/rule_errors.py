"""The error that a rule adds by itself on the real activity, and where it comes from.

Some synapses are played in both arithmetics on what the float network did, with their weights held
still. Each is played several times, which parts the noise of the traces from the mean.
"""

from dataclasses import replace

import numpy as np

from neurocomp.compiler.replay import Replay
from neurocomp.network import Connection, Input, Network, unused_name
from neurocomp.program import GeneratedRule, Program
from neurocomp.storage import frozen
from neurocomp.validation.bench import Bench
from neurocomp.validation.chip_rule import ChipRule
from neurocomp.validation.measures import norm_distance
from neurocomp.validation.sources import OwnError, arriving, as_integers
from neurocomp.validation.totals import Trajectory

_SYNAPSES, _REPEATS, _MOST_STEPS = 64, 4, 4000


def rule_error(close: Bench, program: Program, trajectory: Trajectory, limit: float) -> OwnError:
    rule, rng = ChipRule(program, trajectory.name), np.random.default_rng(0)
    c, moved = rule.connection, trajectory.float_change.ravel() != 0
    # Lava's engine goes on learning while later layers finish a sample.
    is_stock = not isinstance(rule.integers, GeneratedRule)
    extra = (program.latency - program.lags[c.target]) * is_stock
    samples = min(close.samples, max(1, _MOST_STEPS // close.steps))
    longer = _with_silence(close, samples, extra + 1)
    read = [(s.name, s.signal) for s in rule.sources.values() if s.name not in longer.inputs]
    recorded = longer.record(longer.network, read)

    targets, sources, places = _some_synapses(close.network, c, moved | ~moved.any(), rng)
    shape = longer.steps, _REPEATS, samples, len(places)
    replay = Replay(rule.exact, rule.formats, (shape[0], int(np.prod(shape[1:]))))
    replay.starts |= {k: float(v.mean()) for k, v in close.network.slow_state(c).items()}
    for reading in rule.exact.plasticity.readings:
        name = reading.symbol.name
        own = {"pre": sources, "post": targets, "shared": 0 * places}[reading.scope]
        values = arriving(rule.sources[name], longer.inputs, recorded)[..., own]
        integers = as_integers(values, rule.formats[name]).astype(int)
        integers[-1] = 0
        replay.signals[name] = np.broadcast_to(integers[:, None], shape).reshape(replay.shape)
    typical = (trajectory.start[0] + trajectory.end[0]).ravel()[places] / 2
    mantissas, weights = rule.held(np.tile(typical, _REPEATS * samples))

    def total(changes: np.ndarray, steps: int) -> np.ndarray:
        return np.asarray(changes.reshape(shape)[:steps].sum(axis=(0, 2)))

    unlimited, shown = replay.in_float(weights, {}).changes, close.steps + extra
    exact, with_extra = total(unlimited, close.steps)[0], total(unlimited, shown)[0]
    limited = total(replay.in_float(weights, rule.trace_limits).changes, shown)[0]
    changes = replay.in_integers(rule.integers, mantissas)
    fixed = total(changes, shown + is_stock) * rule.slope
    fraction = changes / rule.spacing % 1
    # A kernel's weight is rounded once for all its places.
    shared = close.network.sizes[c.target] / len(c.weights) if c.wiring.windows else 1
    rounding = total(fraction * (1 - fraction), shown).mean() * (rule.slope * rule.spacing) ** 2
    noise, miss = fixed.var(axis=0, ddof=1).mean(), fixed.mean(axis=0) - limited
    # What is alike at all synapses is drift, unless a wrong gain explains it better.
    ungained = miss - limited * (miss @ limited) / (limited @ limited or 1)
    drift = (miss if miss.var() < np.mean(ungained**2) else ungained).mean()
    variances = {
        "timing": np.mean((with_extra - exact) ** 2),
        "saturated traces": np.mean((limited - with_extra) ** 2),
        "traces": noise / shared,
        "rule constants": max(np.mean(miss**2) - drift**2 - noise / _REPEATS, 0),
        "drift": drift**2,
        "update rounding": rounding / shared,
    }
    size = max(np.mean(exact**2), 1e-4 * sum(variances.values())) or 1
    errors = {source: float(np.sqrt(value / size)) for source, value in variances.items()}
    reached = np.clip(trajectory.end[0], *rule.bounds) - trajectory.start[0]
    errors["weights pinned at a bound"] = norm_distance(trajectory.float_change, reached)
    if np.abs(trajectory.float_change).max() < rule.slope * rule.spacing / 2:
        errors["updates lost to rounding"] = errors.pop("update rounding")
    own = {"weight changes": float(np.linalg.norm(list(errors.values())))}
    return OwnError(c.target, c.name, own, {key: e / (limit or 1e-9) for key, e in errors.items()})


def _some_synapses(
    network: Network, c: Connection, allowed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Their targets, sources, and places in the flattened weights."""
    if c.wiring.is_plain:
        places = rng.choice(np.flatnonzero(allowed), _SYNAPSES)
        return *np.unravel_index(places, c.weights.shape), places
    synapses = np.stack(c.wiring.synapses(c.weights, network.sizes[c.source]))
    return tuple(rng.choice(synapses[:, allowed[synapses[2]]], _SYNAPSES, axis=1))


def _with_silence(close: Bench, samples: int, steps: int) -> Bench:
    """Each sample ends in steps without input, in which biases are off, as on the chip."""
    network, connections = close.network, list(close.network.connections)
    taken = [*network.sizes, *(c.name for c in connections)]
    line = Input(unused_name("on", taken), (1,))
    for number, c in enumerate(network.connections):
        if c.bias is not None:
            connections[number], name = replace(c, bias=None), unused_name(f"bias {number} ", taken)
            connections.append(Connection(name, line.name, c.target, frozen(c.bias[:, None])))
    network = replace(network, inputs=(*network.inputs, line), connections=tuple(connections))
    given = close.inputs | {line.name: np.ones((close.steps, samples, 1), np.uint8)}
    inputs = {k: np.pad(v[:, :samples], [(0, steps), (0, 0), (0, 0)]) for k, v in given.items()}
    return replace(close, network=network, inputs=dict(inputs))
