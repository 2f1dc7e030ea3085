"""Hooks that make a torch model give the results of its program.

Whenever its parameters have changed, the model is compiled anew. The program runs beside it, and
each neuron's spikes and membrane are replaced by the program's. Gradients pass through the
replacement as if it were not there, so the model's own surrogate gradients train it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

from neurocomp.adaptation.grid import Grid
from neurocomp.adaptation.readouts import find_readouts
from neurocomp.backends.cpu.stepper import Stepper, stepper_plan
from neurocomp.backends.cpu.threads import single_threaded_blas
from neurocomp.backends.job import Signal
from neurocomp.compiler.formats import declared_ranges
from neurocomp.compiler.passes import lower
from neurocomp.errors import UnsupportedError
from neurocomp.frontends.snntorch import neurons
from neurocomp.frontends.snntorch.importer import Import, read_again
from neurocomp.frontends.snntorch.operations import tensors_in
from neurocomp.network import Network
from neurocomp.placement import place
from neurocomp.profile import Profile
from neurocomp.program import Program

ATTRIBUTE = "_neurocomp_trainer"

_STOCHASTIC = nn.modules.batchnorm._BatchNorm, nn.modules.dropout._DropoutNd


def _straight_through(tensor: torch.Tensor, values: Any) -> torch.Tensor:
    exact = torch.as_tensor(values).to(tensor).reshape(tensor.shape)
    return exact + (tensor - tensor.detach()) if tensor.requires_grad else exact


class Trainer:
    def __init__(self, model: nn.Module, chip: Profile, known: Import, input_range: Any) -> None:
        self.model, self.chip, self.known = model, chip, known
        self._names = set(dict(model.named_modules()))
        self._populations: dict[nn.Module, list[str]] = defaultdict(list)
        for name, module in known.neurons.items():
            self._populations[module].append(name)
        self._readouts = find_readouts(model, known)
        signals = [(name, signal) for name in known.neurons for signal in ("spikes", "membrane")]
        signals += [(output.population, output.signal) for output in known.network.outputs]
        self._signals = tuple(dict.fromkeys(signals))
        given = known.example.given(self._names)
        samples = {name: neurons.as_array(value).reshape(1, 1, -1) for name, value in given.items()}
        self._ranges = declared_ranges(known.network, samples, input_range)
        self._grid: Grid | None = None
        program = self._compiled(known.network)
        if chip.core:  # so that a model that does not fit is refused before it is trained
            place(program)
        for reason, applies in (
            ("feedback that crosses layers within one step", program.period > 1),
            ("a neuron module that runs two whole sequences in turn", not known.is_in_turn),
        ):
            if applies:
                raise UnsupportedError(f"adapt cannot follow {reason}. Compile the model as it is.")

        self._is_paused = False
        self._compiled_from = [tensor.clone() for tensor in self._tensors()]
        self._running: Any = program, stepper_plan(program)
        self._stepper: Stepper | None = None
        self._continued: Stepper | None = None  # that of the call before
        # The membranes that the last call left, each with a copy.
        self._latest: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._inputs: dict[str, np.ndarray] = {}
        self._steps: list[dict[Signal, np.ndarray]] = []
        self._calls: Counter[nn.Module] = Counter()
        self._hooks = [
            model.register_forward_pre_hook(self._before_model, with_kwargs=True),
            model.register_forward_hook(self._after_model),
        ]
        for module in self._populations:
            self._hooks.append(
                module.register_forward_pre_hook(self._before_neuron, with_kwargs=True)
            )
            self._hooks.append(module.register_forward_hook(self._after_neuron, prepend=True))

    def __getstate__(self) -> dict[str, Any]:
        """A copy of the model starts afresh."""
        return (
            vars(self)
            | dict.fromkeys(("_running", "_stepper", "_continued"))
            | {"_compiled_from": [], "_latest": []}
        )

    def remove_hooks(self) -> None:
        for hook in self._hooks:
            hook.remove()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def _compiled(self, network: Network) -> Program:
        return lower(self.rounded(network), self.chip, self._ranges)

    def rounded(self, network: Network) -> Network:
        # Only the compiler knows the grid that it would choose now, so it runs for that too.
        fresh = Grid(lower(network, self.chip, self._ranges, separates_outliers=False))
        if not (self._grid and self._grid.still_serves(network, fresh)):
            self._grid = fresh
        return self._grid.rounded(network)

    def _tensors(self) -> list[torch.Tensor]:
        return [tensor.detach() for tensor in self.model.state_dict().values()]

    def _restart(self, samples: int) -> None:
        tensors, old = self._tensors(), self._compiled_from
        is_same = (a.device == b.device and a.equal(b) for a, b in zip(old, tensors, strict=True))
        if len(old) != len(tensors) or not all(is_same):
            with self.paused(), single_threaded_blas():
                program = self._compiled(read_again(self.model, self.known))
            self._running = program, stepper_plan(program)
            self._compiled_from = [tensor.clone() for tensor in tensors]
        self._stepper = Stepper(self._running[0], self._running[1], samples, self._signals)

    def _before_model(self, model: nn.Module, args: Any, kwargs: Any) -> None:
        if self._is_paused:
            return
        # On the chip their effect is fixed, so it must be here too.
        for module in model.modules():
            module.training &= not isinstance(module, _STOCHASTIC)
        layout, self._steps, self._calls = self.known.layout, [], Counter()
        for name, tensor in self.known.example.tensors(args, kwargs, self._names).items():
            values = neurons.as_array(tensor)
            values = (
                np.moveaxis(values, layout.time_axis, 0)
                if layout.style == "sequence"
                else values[None]
            )
            self._inputs[name] = values.reshape(len(values), -1, math.prod(layout.shapes[name]))
        # Compiled here if at all, since a model cannot be read while it runs.
        self._continued = self._stepper
        self._restart(next(iter(self._inputs.values())).shape[1])

    def _before_neuron(self, module: Any, args: Any, kwargs: Any) -> None:
        """The first one shows whether the model carries on from its last call, or starts anew."""
        if self._is_paused or self._calls:
            return
        held: list[Any] = [*tensors_in((args[1:], kwargs))] or [getattr(module, "mem", None)]
        # Its own state, detached or cloned. Only the address tells all zeros from a reset.
        carries_on = any(
            given is not None
            and given.equal(values)
            and (given.data_ptr() == left.data_ptr() or bool(values.any()))
            for given in held
            for left, values in self._latest
        )
        if carries_on and self._continued and self._stepper:
            self._stepper.carry_on_from(self._continued)
        self._latest = []

    def _at(self, step: int) -> dict[Signal, np.ndarray]:
        assert self._stepper
        while step >= len(self._steps):  # more than once only for a static input
            signals = self._stepper.advance(self._inputs)
            count = len(next(iter(signals.values())))
            self._steps += [
                {key: values[t] for key, values in signals.items()} for t in range(count)
            ]
        return self._steps[step]

    def _all_steps(self, signal: Signal) -> np.ndarray:
        self._at(0)
        return np.stack([step[signal] for step in self._steps])

    def _after_neuron(self, module: Any, _args: Any, output: Any) -> Any:
        if self._is_paused:
            return output
        step, use = divmod(self._calls[module], len(self._populations[module]))
        self._calls[module] += 1
        name, returned = self._populations[module][use], list(tensors_in(output))
        states = neurons.STATES.get(neurons.kind_of(module) or type)
        is_sequence = states is None
        tensors = {"spikes": returned[0], "membrane": returned[-1] if is_sequence else module.mem}
        if is_sequence and len(returned) == 1:
            del tensors["membrane" if hasattr(module, "rnn") else "spikes"]
        for key in states or ():  # such as a current that is returned
            if (name, neurons.SIGNALS[key]) in self._signals:
                tensors.setdefault(neurons.SIGNALS[key], getattr(module, key))

        exact = {}
        for signal, tensor in tensors.items():
            values = (
                self._all_steps((name, signal)) if is_sequence else self._at(step)[name, signal]
            )
            given = torch.from_numpy(values).to(tensor).reshape(tensor.shape)
            size = neurons.spike_size(module).detach() if signal == "spikes" else 1
            exact[id(tensor)] = _straight_through(tensor, given * size)
        for key in states or ():
            if id(getattr(module, key, None)) in exact:
                setattr(module, key, exact[id(getattr(module, key))])
        if not is_sequence:
            left = module.mem.detach(), module.mem.detach().clone()
            self._latest = [*self._latest[-len(self.known.neurons) :], left]
        return pytree.tree_map(lambda value: exact.get(id(value), value), output)

    def _after_model(self, _model: nn.Module, _args: Any, output: Any) -> Any:
        """A weighted sum that is returned passes through no neuron, and is replaced here."""
        if self._is_paused or not self._readouts:
            return output
        leaves, structure = pytree.tree_flatten(output)
        places = [place for place, leaf in enumerate(leaves) if torch.is_tensor(leaf)]
        for readout in self._readouts:
            values = self._all_steps((readout.output.population, "membrane"))
            tensor = leaves[place := places[readout.position]]
            leaves[place] = _straight_through(tensor, readout.arranged(values, tensor))
        return pytree.tree_unflatten(leaves, structure)
