"""A Lava process for a neuron that has no stock one."""

from pathlib import Path
from typing import Any

from neurocomp.backends.codegen import import_source, render
from neurocomp.expr.printing import numpy_source
from neurocomp.neurons import WINNER, Neuron


def state_names(neuron: Neuron) -> list[str]:
    return [f"state{index}" for index in range(len(neuron.states))]


def generate_process(neuron: Neuron, path: Path) -> tuple[Any, Any]:
    """Writes the source to `path`, and returns the process class and its model."""
    states = state_names(neuron)
    parameters = [f"parameter{index}" for index in range(len(neuron.parameters))]
    symbols = [*(state.symbol for state in neuron.states), *neuron.parameter_symbols]
    names = {s: f"self.{name}" for s, name in zip(symbols, states + parameters, strict=True)}
    targets = [(names[state.symbol] + "[:] = {}", state.update) for state in neuron.states]
    sent = {"s_out": neuron.spike, "v_out": neuron.payload}
    for port, value in sent.items():
        if value is not None:
            targets.append((f"self.{port}.send(np.full(activation.shape, {{}}, np.int32))", value))
    names |= {neuron.input: "activation", WINNER: "winner"}
    winner = "winner = np.arange(activation.size) == np.argmax({})"
    source = render(
        Path(__file__).with_name("neuron.py.jinja"),
        states=states,
        parameters=parameters,
        has_payload=neuron.payload is not None,
        contest=numpy_source([] if neuron.contest is None else [(winner, neuron.contest)], names),
        step=numpy_source(targets, names),
    )
    path.write_text(source, "utf-8")
    module = import_source(path)
    return module.Process, module.Model
