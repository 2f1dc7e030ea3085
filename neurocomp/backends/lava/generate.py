"""Lava processes for the neurons and rules that have no stock one."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from neurocomp.backends.codegen import import_source, render
from neurocomp.draws import MAX_DRAWS, Draw
from neurocomp.expr import Expr
from neurocomp.expr.printing import numpy_source
from neurocomp.neurons import WINNER, Neuron
from neurocomp.rules.plasticity import Plasticity


def stored_values(neuron: Neuron) -> list[Expr]:
    """What a process keeps of each step. A written neuron's probes need not follow from its
    states."""
    return neuron.updates + [neuron.voltage, neuron.membrane] * neuron.is_written


def state_names(neuron: Neuron) -> list[str]:
    return [f"state{index}" for index in range(len(stored_values(neuron)))]


def _drawn(draws: Iterable[Draw], places: Mapping[str, str]) -> dict[Expr, str]:
    return {
        draw.symbol: f"(now(self)[1] + 1) % {draw.every:d} == 0"
        if draw.every
        else f"random_bits(self, {number}, {places.get(draw.scope)})"
        for number, draw in enumerate(draws)
    }


def _load(path: Path, template: str, **values: Any) -> tuple[Any, Any]:
    """Writes the source to `path`, and returns the process class and its model."""
    common = render(Path(__file__).with_name("common.py.jinja"), max_draws=MAX_DRAWS)
    own = render(Path(__file__).with_name(template), **values)
    path.write_text(f"{common}\n\n\n{own}", "utf-8")
    module = import_source(path)
    return module.Process, module.Model


def generate_neuron(neuron: Neuron, path: Path) -> tuple[Any, Any]:
    states = state_names(neuron)
    parameters = [f"parameter{index}" for index in range(len(neuron.parameters))]
    names = {s.symbol: f"self.{name}" for s, name in zip(neuron.states, states, strict=False)}
    names |= {
        p: f"self.{name}" for p, name in zip(neuron.parameter_symbols, parameters, strict=True)
    }
    targets = [
        (f"self.{n}[:] = {{}}", v) for n, v in zip(states, stored_values(neuron), strict=True)
    ]
    sent = {"s_out": neuron.spike, "v_out": neuron.payload}
    for port, value in sent.items():
        if value is not None:
            targets.append((f"self.{port}.send(np.full(activation.shape, {{}}, np.int32))", value))
    names |= {neuron.input: "activation", WINNER: "winner"}
    names |= _drawn(neuron.draws, {"post": "np.arange(activation.size)"})
    winner = "winner = np.arange(activation.size) == np.argmax({})"
    return _load(
        path,
        "neuron.py.jinja",
        states=states,
        parameters=parameters,
        has_payload=neuron.payload is not None,
        contest=numpy_source([] if neuron.contest is None else [(winner, neuron.contest)], names),
        step=numpy_source(targets, names),
    )


def generate_rule(rule: Plasticity, is_shared: bool, path: Path) -> tuple[Any, Any]:
    """Every synapse is computed in every step. With `is_shared`, several have one weight."""
    places = {scope: f'places["{scope}"]' for scope in ("pre", "post", "synapse")}
    own = {v.symbol: f"self.variable{k}" for k, v in enumerate(rule.variables)}
    own |= {r.symbol: f"signals[{k}]" for k, r in enumerate(rule.readings)} | _drawn(
        rule.draws, places
    )
    spread = {"pre": "[sources]", "post": "[targets]"}
    by_synapse = {leaf: code + spread.get(rule.scopes[leaf], "") for leaf, code in own.items()}
    by_synapse[rule.weight] = "self.weights[slots]"

    def stores(side: str, field: str) -> list[tuple[str, Expr]]:
        return [(own[v.symbol] + "[:] = {}", getattr(v, field)) for v in rule.on(side)]

    by_weight = own | {rule.weight: "self.weights", rule.summed_change: "total"}
    by_weight |= _drawn(rule.draws, {"synapse": "np.arange(total.size)"}) if is_shared else {}
    phases = [
        (stores("pre", "decayed") + stores("post", "decayed"), own),
        (stores("synapse", "decayed"), by_synapse),
        ([("np.add.at(total, slots, {})", rule.change), *stores("synapse", "updated")], by_synapse),
        ([("self.weights[:] = {}", rule.moved(rule.rounded(rule.summed_change)))], by_weight),
        (stores("pre", "updated") + stores("post", "updated"), own),
    ]
    step = "\n".join(numpy_source(*phase) for phase in phases if phase[0])
    return _load(path, "rule.py.jinja", readings=rule.readings, variables=rule.variables, step=step)
