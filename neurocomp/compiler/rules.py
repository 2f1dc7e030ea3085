"""Chooses for each rule between Lava's own learning engine and a generated one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from neurocomp.compiler.bounds import Formats, source_format
from neurocomp.compiler.calibration import HEADROOM, Peaks
from neurocomp.compiler.engine_terms import products
from neurocomp.compiler.generated_rules import lower_generated, obstacles
from neurocomp.compiler.setting import ASSUMED_RATE, Lowered, Setting
from neurocomp.compiler.stock_rules import lower_stock
from neurocomp.errors import UnsupportedError
from neurocomp.expr import symbols_in
from neurocomp.network import Connection, Network
from neurocomp.profile import Profile
from neurocomp.program import Approximation, GeneratedRule, InputFormat
from neurocomp.program.parts import UPDATE_ERROR
from neurocomp.rules.definition import UNBOUNDED
from neurocomp.rules.engine import connection_seed
from neurocomp.timing import Timing

_GOOD_ERROR = 0.05  # past this, a chip that can be programmed does without the stock engine
_WORST_ERROR = 0.25
_SMALL_UPDATE = 0.01  # in steps of the weights
_FEWEST_SPIKES = 1e-4  # a step


def bound_rules(network: Network, peaks: Peaks) -> tuple[Network, list[Approximation]]:
    """A chip's weights have ends. A rule without any gets room to double its largest weight."""
    connections, notes = [], []
    for c in network.connections:
        if c.rule and c.rule.bounds == UNBOUNDED:
            end = HEADROOM * max(float(np.abs(c.weights).max()), peaks.weights.get(c.name, 0))
            if not end:
                raise UnsupportedError(f"{c.name}: its weights are all zero; give its rule bounds=")
            low = -end
            with suppress(UnsupportedError):
                # A change in proportion to the weight never takes it through zero.
                terms = products(replace(c.rule, bounds=(0.0, 1e-30)), c.rule.plasticity.change)
                if all("w" in names for names in terms) and c.weights.min() >= 0:
                    low = 0.0
            c = replace(c, rule=replace(c.rule, bounds=(low, end)))
            limits = f"its rule has no bounds; the chip clips weights to {low:.3g} and {end:.3g}"
            notes.append(Approximation(c.name, limits))
        connections.append(c)
    return replace(network, connections=tuple(connections)) if notes else network, notes


def lower_rules(
    network: Network,
    connections: list[Connection],
    chip: Profile,
    formats: Formats,
    timing: Timing,
    peaks: Peaks,
) -> dict[Connection, Lowered]:
    """Those of the connections that add to one sum."""
    plastic, lowered = [c for c in network.connections if c.rule], dict[Connection, Lowered]()
    delivered = None  # by a mantissa of 1 of the first, for an input of 1
    for c in connections:
        if not c.rule:
            continue
        sources, step = network.readings(c), source_format(c, formats).step
        rates = (
            max(peaks.rates.get(end, ASSUMED_RATE / 2), _FEWEST_SPIKES)
            for end in (c.source, c.target)
        )
        setting = Setting(
            c.rule,
            chip,
            c.wiring.kind,
            tuple(
                (key, formats.get((s.name, s.signal), InputFormat())) for key, s in sources.items()
            ),
            (next(rates), next(rates)),
            tuple(_largest_seen(network, c, peaks)),
            timing.wait(c) > 0,
            timing.rule_lag(network, c),
            connection_seed(0, plastic.index(c), len(plastic)),
            delivered and delivered / step,
        )
        try:
            lowered[c] = _lower_rule(setting)
        except UnsupportedError as error:
            raise UnsupportedError(f"{c.name}: {error}") from None
        delivered = delivered or lowered[c].grid.step * step
    return lowered


def _largest_seen(network: Network, c: Connection, peaks: Peaks) -> Iterator[float]:
    assert c.rule
    membranes = {key for key, s in network.readings(c).items() if s.signal == "membrane"}
    for number, trace in enumerate(c.rule.traces):
        seen = float(peaks.variables[c.name][number]) if c.name in peaks.variables else 0.0
        followed = membranes & {leaf.name for leaf in symbols_in(trace.after)}
        if followed and not (seen or trace.limits or trace.slow):
            # The worst case is so far from the usual that a short word would hold nothing.
            raise UnsupportedError(
                f"{c.name}: its variable {trace.name} follows {min(followed)}, whose usual size is "
                "unknown. Compile with calibration data, or give the variable limits=."
            )
        yield max(seen, float(np.abs(c.state.get(trace.name, 0)).max()))


@lru_cache(64)
def _lower_rule(setting: Setting) -> Lowered:
    chip, candidates, reasons = setting.chip, list[Lowered](), []
    try:
        candidates.append(lower_stock(setting))
        if candidates[0].error <= _GOOD_ERROR and not candidates[0].is_noisy:
            return candidates[0]
        reasons.append(f"Lava's learning engine {_miss(candidates[0])}")
    except UnsupportedError as error:
        reasons.append(f"Lava's learning engine cannot run its rule: {error}.")
    if not (chip.neuron.programmable and chip.learning.instructions):
        reasons.append(
            "A profile with neuron.programmable and learning.instructions, such as loihi2, "
            "generates rules."
        )
    elif problems := list(obstacles(setting)):
        reasons = problems
    else:
        try:
            candidates.append(lower_generated(setting))
            reasons = [f"the chip {_miss(candidates[-1])}"]
        except UnsupportedError as error:
            reasons = [str(error)]
    usable = [candidate for candidate in candidates if candidate.error <= _WORST_ERROR]
    if not usable:
        raise UnsupportedError(" ".join(reasons))
    return min(usable, key=lambda candidate: candidate.error + _GOOD_ERROR * candidate.is_noisy)


def _steps(lowered: Lowered) -> float:
    return lowered.typical / (lowered.grid.step * lowered.grid.spacing)


def _miss(lowered: Lowered) -> str:
    steps, causes = _steps(lowered), lowered.causes
    if steps < _SMALL_UPDATE:
        causes = ("Such updates vanish: raise the learning rate, or narrow the bounds.",)
    elif steps > np.ptp(lowered.grid.ends) / lowered.grid.spacing:
        causes = ("That is past the bounds: lower the learning rate.",)
    size = f"A typical one is {steps:.2g} steps of the weights."
    return " ".join([f"would miss its expected update by {lowered.error:.0%}.", size, *causes])


def rule_approximations(c: Connection, lowered: Lowered, timing: Timing) -> Iterator[Approximation]:
    assert c.rule
    grid, rule = lowered.grid, lowered.rule
    yield Approximation(c.name, UPDATE_ERROR, lowered.error)
    yield from (Approximation(c.name, *note) for note in lowered.notes)
    yield Approximation(
        c.name, "bounds narrowed", 1 - np.ptp(grid.ends) * grid.step / np.ptp(c.rule.bounds)
    )
    slowness = ", and so is mostly noise over a short run" * (_steps(lowered) < _SMALL_UPDATE)
    yield Approximation(
        c.name,
        f"changes round at random; a typical one is {_steps(lowered):.2g} steps of the "
        f"weights{slowness}",
    )
    if isinstance(rule, GeneratedRule) and (late := rule.lag - timing.lags[c.target]):
        yield Approximation(
            c.name, f"changes act {late} steps late, since a third factor comes from a later layer"
        )
