"""A Lava process for a neuron that has no stock one."""

from pathlib import Path
from typing import Any

from neurocomp.backends.codegen import import_source, render
from neurocomp.expr.printing import numpy_source
from neurocomp.neurons import Neuron


def state_names(neuron: Neuron) -> list[str]:
    return [f"state{index}" for index in range(len(neuron.states))]


def generate_process(neuron: Neuron, path: Path) -> tuple[Any, Any]:
    """Writes the source to `path`, and returns the process class and its model."""
    states = state_names(neuron)
    parameters = [f"parameter{index}" for index in range(len(neuron.parameters))]
    symbols = [*(state.symbol for state in neuron.states), *neuron.parameter_symbols]
    names = {s: f"self.{name}" for s, name in zip(symbols, states + parameters, strict=True)}
    targets = [(names[state.symbol] + "[:] = {}", state.update) for state in neuron.states]
    targets.append(("self.s_out.send({}.astype(np.int32))", neuron.spike))
    step = numpy_source(targets, names | {neuron.input: "activation"})
    template = Path(__file__).with_name("neuron.py.jinja")
    path.write_text(render(template, states=states, parameters=parameters, step=step), "utf-8")
    module = import_source(path)
    return module.Process, module.Model
