"""The checks that every program passes, however it was made.

Kernels check no bounds, and Lava enforces few of its own ranges, so both rely on these.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from neurocomp import fixed
from neurocomp.errors import require
from neurocomp.expr import Expr, walk
from neurocomp.network import Population, require_array
from neurocomp.neurons.imported import is_imported
from neurocomp.neurons.stock import is_stock, stock_variants
from neurocomp.program.parts import MAX_PAYLOAD, GeneratedRule, InputFormat, Layer, Synapses
from neurocomp.program.verify_imported import verify_imported, verify_pattern
from neurocomp.rules.engine import EngineRule
from neurocomp.rules.imported import ImportedRule
from neurocomp.rules.plasticity import Plasticity
from neurocomp.wiring import Wiring

if TYPE_CHECKING:
    from neurocomp.program.program import Program

MAX_PERIOD = 64


def verify(program: Program) -> None:
    network, imported = program.network, program.is_imported
    if not all(is_imported(layer.neuron) for layer in program.layers):
        network.require_float("compiling")
    require(
        list(program.formats) == [source.name for source in network.inputs]
        and [*map(_layout, program.layers)] == [*map(_layout, network.populations)]
        and {x.name for x in program.layers if x.payload} == network.sent_membranes
        and all(
            output.signal in ("spikes", *program.layer(output.population).neuron.probes)
            for output in network.outputs
        )
        and 1 <= program.period <= (1 if imported else MAX_PERIOD)
        and not (imported and any(x.lag for x in program.layers))
        and all(is_imported(x.neuron) == imported for x in program.layers)
        and {
            (s.connection, s.source, s.target) for s in program.synapses if s.connection is not None
        }
        == {(c.name, c.source, c.target) for c in network.connections}
        and [s.connection for s in program.synapses if s.rule]
        == [
            c.name
            for p in network.populations
            for c in sorted(network.into(p.name), key=lambda c: c.receptor)
            if c.rule
        ],
        "the program does not have the structure of its network",
    )
    payloads = {layer.name: layer.payload for layer in program.layers if layer.payload}
    for name, form in (program.formats | payloads).items():
        widest = fixed.ACTIVATION.high if imported else MAX_PAYLOAD
        holds_zero = -widest <= form.low <= 0 <= form.high <= widest
        valid = holds_zero and 0 < form.step < math.inf if form.graded else form == InputFormat()
        require(valid, f"{name}: the input format is invalid")
    for layer in program.layers:
        _verify_layer(layer, program.profile.neuron.decay_groups)
    lags = program.lags
    # Arriving in step bounds nothing in a layer that only feeds itself.
    require(
        program.latency <= len(program.layers) * (1 + program.profile.synapse.max_delay),
        "its layers lag further than their delays can explain",
    )
    reach = {x.name: [verify_pattern(x)] * len(x.neuron.inputs) for x in program.layers}
    for synapses in program.synapses:
        require(synapses.target in reach, f"synapses end at {synapses.target!r}, which is no layer")
        (verify_imported if imported else _verify_synapses)(program, synapses)
        if synapses.rule and not isinstance(synapses.rule, EngineRule):
            _verify_state(program, synapses, synapses.rule.plasticity)
        reach[synapses.target][program.receptor(synapses)] += _verify_sum(program, synapses)
        source_lag = 0 if synapses.source is None else lags[synapses.source]
        wanted = program.period * program.model_delay(synapses)
        require(
            (0 if imported else 1)
            <= lags[synapses.target]
            == source_lag + 1 + synapses.delay - wanted,
            f"{synapses.target}: its inputs do not arrive in step",
        )
    for name, totals in reach.items():
        require(max(totals) <= fixed.ACTIVATION.high, f"{name}: its input can overflow")
    if placement := program.placement:
        sites = placement.sites
        require(
            program.profile.core
            and len(placement.storage) == len(program.synapses)
            and placement.cores.keys() == reach.keys()
            and all(placement.cores[x.name].shape == (x.size,) for x in program.layers)
            and all(
                a.dtype.kind == "i" and a.size and a.min() >= 0
                for a in (sites, *placement.cores.values())
            )
            and sites.ndim == 1
            and all(cores.max() < len(sites) for cores in placement.cores.values()),
            "the placement does not fit the program",
        )


def _layout(population: Population) -> tuple[object, ...]:
    receptors = [receptor.name for receptor in population.neuron.receptors]
    return population.name, population.size, population.dendrites, population.places, receptors


def _verify_layer(layer: Layer, decay_groups: int) -> None:
    neuron = layer.neuron
    require_array(f"{layer.name}: unit", layer.unit, (layer.size,), np.float64)
    require((layer.unit > 0).all(), f"{layer.name}: its unit must be positive")
    nodes, stored = walk(neuron.results), [*neuron.probes.values()]
    stored += [state.symbol for state in neuron.states]
    stored += [] if neuron.contest is None else [neuron.contest]
    if is_imported(neuron):  # some of Lava's compute in float64 on the way
        nodes = [*neuron.results]
    require(
        not any(node.range.real for node in [*nodes, *stored, *neuron.parameter_symbols])
        and all(given.range == fixed.ACTIVATION for given in neuron.inputs)
        and all(value.range.fits(32) for value in stored)
        and all(
            s.symbol.range.holds(min(s.update.range.low, 0), max(s.update.range.high, 0))
            for s in neuron.states
        ),
        f"{layer.name}: its neuron does not stay within 32-bit integers",
    )
    _verify_steps(layer.name, layer.steps, [*neuron.slow_symbols, *neuron.receptors])
    sent, form = neuron.payload, layer.payload
    require(
        form is None
        or (sent is not None and form.low <= sent.range.low and sent.range.high <= form.high),
        f"{layer.name}: does not keep to the format of its membrane",
    )
    if is_stock(neuron):
        require(
            neuron in stock_variants()
            and layer.dendrites == 1
            and not np.ptp(layer.parameters["vth"])
            and len(layer.groups) <= decay_groups,
            f"{layer.name}: is not what Lava's LIF process computes",
        )


def _verify_synapses(program: Program, synapses: Synapses) -> None:
    name = synapses.connection or f"bias of {synapses.target}"
    limits = program.profile.of(synapses.target).synapse
    connection, mantissas = program.connections.get(synapses.connection), synapses.mantissas
    require(connection or synapses.source in (None, synapses.target), f"{name}: has no connection")
    target = program.layer(synapses.target)
    shape = (target.ports, 1) if synapses.source is None else (target.size,)
    shape = connection.weights.shape if connection else shape
    require_array(f"{name}: weights", mantissas, shape, np.int16)
    given = program.formats.get(synapses.source or "", InputFormat())
    spacing, largest = fixed.weight_grid(synapses.sign_mode, limits.weight_bits)
    low, high = synapses.rule.bounds if synapses.rule else (-largest, largest)
    require(
        low <= mantissas.min()
        and mantissas.max() <= high
        and not (mantissas & (spacing - 1)).any()
        and limits.min_exponent <= synapses.exponent <= limits.max_exponent
        and 0 <= synapses.delay <= limits.max_delay
        and synapses.delays is None
        and not isinstance(synapses.rule, ImportedRule)
        and (connection or synapses.source is None or target.dendrites == 1)
        and (synapses.plane is None or 0 <= synapses.plane < given.planes * given.graded),
        f"{name}: its weights, exponent or delay do not fit the profile",
    )
    form = program.source_format(synapses)
    # Lava sums each group of the source by itself, which must then round nothing.
    is_split = (
        synapses.source not in (None, *program.formats)
        and len(program.layer(str(synapses.source)).groups) > 1
    )
    require(
        not (is_split and synapses.exponent < 0)
        and not (synapses.rule and (is_split or len(target.groups) > 1)),
        f"{name}: cannot be divided among the groups of its layers",
    )
    if synapses.rule:
        require(
            program.period == 1 and synapses.plane is None,
            f"{name}: learning needs whole values, and one of the chip's steps for each step",
        )
    if isinstance(synapses.rule, GeneratedRule):
        _verify_generated(program, synapses, synapses.rule, (spacing, largest))
    elif synapses.rule:
        require(
            spacing == 1
            and program.wiring(synapses).is_plain
            and not (synapses.delay or form.graded),
            f"{name}: Lava's engine needs dense 8-bit weights, binary spikes and no delay",
        )


def largest_sum(synapses: Synapses, wiring: Wiring, sources: int, form: InputFormat) -> float:
    """Before the exponent, and whatever the weights may learn."""
    mantissas = synapses.mantissas
    if synapses.rule:
        mantissas = np.broadcast_to(np.int16(max(synapses.rule.bounds, key=abs)), mantissas.shape)
    return float(wiring.extreme_sums(mantissas, sources, form.low, form.high).max())


def _verify_sum(program: Program, synapses: Synapses) -> float:
    """Returns the largest magnitude that the synapses can deliver."""
    wiring, form = program.wiring(synapses), program.source_format(synapses)
    total = largest_sum(synapses, wiring, program.sources(synapses), form)
    require(total < 2**31, f"{synapses.connection or synapses.target}: its sum can overflow")
    return math.ceil(total * 2.0**synapses.exponent)


def _verify_steps(name: str, steps: dict[str, float], needed: list[Expr]) -> None:
    require(
        all(0 < step < math.inf for step in steps.values())
        and all(symbol.name in steps for symbol in needed),
        f"{name}: the steps of its variables are invalid",
    )


def _verify_generated(
    program: Program, synapses: Synapses, rule: GeneratedRule, grid: tuple[int, int]
) -> None:
    connection, integers = program.connections[synapses.connection], rule.plasticity
    name, (spacing, largest), sources = connection.name, grid, program.readings(synapses)
    assert connection.rule
    low, high = integers.bounds
    forms = {key: program.sent_format(source) for key, source in sources.items()}
    require(
        not any(node.range.real for node in [*walk(integers.results), *integers.scopes])
        and all(leaf.range.fits(32) for leaf in integers.scopes)
        and [(r.symbol.name, r.scope) for r in integers.readings]
        == [(r.symbol.name, r.scope) for r in connection.rule.plasticity.readings]
        and all(
            r.symbol.range.holds(forms[r.symbol.name].low, forms[r.symbol.name].high)
            for r in integers.readings
        )
        and all(
            v.symbol.range.holds(*new.range.bounds)
            for v in integers.variables
            for new in (v.decayed, v.updated)
        )
        and [(v.symbol.name, v.side, v.slow) for v in integers.variables]
        == [(t.name, t.side, t.slow) for t in connection.rule.traces]
        and integers.weight.range.bounds == (low, high)
        and -largest <= low < high <= largest
        and integers.spacing == spacing
        and not (low % spacing or high % spacing)
        and 0 <= integers.fraction_bits < 32
        and program.lags[connection.target] <= rule.lag <= program.latency
        and all(0 <= s.delay <= 1 + program.profile.synapse.max_delay for s in sources.values()),
        f"{name}: its generated rule does not fit its connection or the profile",
    )
    _verify_steps(name, rule.steps, [v.symbol for v in integers.variables])


def _verify_state(program: Program, synapses: Synapses, rule: Plasticity) -> None:
    connection = program.connections[synapses.connection]
    slow = [v for v in rule.variables if v.slow]
    name = connection.name
    require(len(synapses.state) <= len(slow), f"{name}: has variables that its rule lacks")
    for v in slow:
        values = synapses.state.get(v.symbol.name, np.zeros(0))
        shape = program.network.variable_shape(connection, v.side)
        require_array(f"{name}: {v.symbol.name}", values, shape, np.int32)
        require(
            v.symbol.range.holds(values.min(), values.max()), f"{name}: a variable is too large"
        )
