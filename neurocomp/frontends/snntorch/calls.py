"""Notes each run of a neuron module, and groups the runs into populations."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import snntorch as snn
import torch
from torch.nn import functional

from neurocomp.errors import NeurocompError, UnsupportedError
from neurocomp.frontends.snntorch import neurons
from neurocomp.frontends.snntorch.history import Call, Emitted, Lost, Numbers
from neurocomp.frontends.snntorch.operations import tensors_in
from neurocomp.frontends.snntorch.tracer import Tracer
from neurocomp.network import unused_name


class LayoutError(NeurocompError):
    """The model does not take its input in the way that was tried."""


class NeuronWatcher:
    """A neuron's own arithmetic is not traced. Its input and results are."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.arguments: dict[int, int] = {}  # by `id`, the position of each tensor given to forward
        # For each of those that is a neuron's state: which call of a step gets it, and as what.
        self.state_arguments: dict[int, tuple[int, str]] = {}
        self.latest: list[dict[str, torch.Tensor]] = []  # the state after each call of this step
        self._entered: tuple[torch.Tensor, dict[str, Any], Call] | None = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as hooks:
            hooks.enter_context(self.tracer.watching())
            for name, module in self.tracer.modules.items():
                if neurons.is_neuron(module):
                    enter = partial(self._enter, name or type(module).__name__.lower())
                    hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
                    # First among the hooks, so that what the user's own hooks do is traced.
                    hooks.enter_context(module.register_forward_hook(self._leave, prepend=True))
            yield

    def _enter(self, name: str, module: Any, args: Any, kwargs: Any) -> None:
        tracer, kind = self.tracer, neurons.kind_of(module)
        if kind is None:
            names = ", ".join(known.__name__ for known in neurons.STATES)
            tracer.refuse(f"is not supported. Use one of snntorch's {names}.")
        tracer.is_paused = True
        attributes = neurons.STATES[kind]
        given = dict(zip(("input_", *(attributes or ())), args, strict=False)) | kwargs
        x, state = given["input_"], {}
        for key in attributes or ():
            value = getattr(module, key) if given.get(key) is None else given[key]
            value = next(tensors_in(value[:1] if isinstance(value, tuple) else value), None)
            if value is None:
                continue
            if id(value) in self.arguments:
                self.state_arguments[self.arguments[id(value)]] = len(self.latest), key
                if value not in tracer.shadows or not self._emitter(value):
                    continue
            if value.shape == x.shape:
                state[key] = value
        previous = self._previous(name, state.get("mem"))
        steps = len(x) if attributes is None else None
        self._entered = x, state, Call(name, module, tracer.place(), previous, steps)

    def _emitter(self, tensor: torch.Tensor) -> Emitted | None:
        if not tensor.numel():
            return None
        origin = self.tracer.history.origin(self.tracer.shadows[tensor].min().item())
        if isinstance(origin, Lost):
            raise UnsupportedError(origin.message)
        return origin if isinstance(origin, Emitted) else None

    def _previous(self, name: str, membrane: torch.Tensor | None) -> Call | None:
        if membrane is None:
            return None
        if membrane not in self.tracer.shadows:
            if membrane.any():
                self.tracer.refuse("starts from a membrane other than zero. Start it from zeros.")
            return None
        origin = self._emitter(membrane)
        if not origin or (origin.call.name, origin.signal) != (name, "membrane"):
            self.tracer.refuse(
                "is given something other than its own last membrane. Pass that back unchanged, "
                "and add anything else to its input."
            )
        return origin.call

    def _leave(self, module: Any, _args: Any, output: Any) -> None:
        assert self._entered
        (x, state, call), tracer, kind = self._entered, self.tracer, neurons.kind_of(module)
        assert kind
        results = {key: getattr(module, key) for key in neurons.STATES[kind] or ()}
        returned = list(tensors_in(output))
        if kind is snn.LeakyParallel:
            results["mem"] = module.rnn(x)[0]
        elif call.steps:
            results["mem"] = returned.pop()
        results["spk"] = returned[0] if returned else module.fire(results["mem"])
        if not returned:  # a StateLeaky that only returns its membrane
            results["spk"] *= module.graded_spikes_factor
        if tracer.keeps_values:
            call.values = {
                neurons.SIGNALS[k]: neurons.as_array(v).copy() for k, v in results.items()
            }

        # What the module does to its input before the neurons get it is traced like any layer.
        tracer.is_paused = False
        current = _current(module, kind, x, state.get("spk"))
        tracer.is_paused = True
        call.current = Numbers(tracer.numbers(current))
        for key, value in results.items():
            tracer.label(value, Emitted(call, neurons.SIGNALS[key]))
        tracer.history.calls.append(call)
        self.latest.append(results)
        tracer.is_paused = False


def _current(module: Any, kind: type, x: torch.Tensor, spikes: torch.Tensor | None) -> Any:
    if kind in (snn.RLeaky, snn.RSynaptic):
        return x + module.recurrent(torch.zeros_like(x) if spikes is None else spikes)
    if kind is snn.Lapicque:
        return x * neurons.input_gain(module)
    if kind is snn.LinearLeaky:
        return module.linear(x)
    if kind is snn.LeakyParallel:
        rnn = module.rnn
        bias = rnn.bias_ih_l0 + rnn.bias_hh_l0 if rnn.bias else None
        return functional.linear(x, rnn.weight_ih_l0, bias)
    return x


@dataclass(frozen=True)
class Series:
    """The calls that make up one population: one for each step, or one for them all."""

    name: str
    calls: list[Call]
    has_memory: bool = True


def _chains(calls: list[Call]) -> list[list[Call]]:
    chains: list[list[Call]] = []
    ending_in: dict[Call | None, list[Call]] = {}
    for call in calls:
        if call.previous is None:
            chains.append([])
        elif call.previous not in ending_in:
            raise UnsupportedError(
                call.place.say("is given a membrane that it has already continued from.")
            )
        ending_in[call] = ending_in.pop(call.previous, chains[-1])
        ending_in[call].append(call)
    return chains


def count_steps(calls: list[Call]) -> int:
    """How many steps one call of `forward` took."""
    if not calls:
        raise UnsupportedError("the model runs none of snntorch's neurons")
    lengths = [chain[0].steps or len(chain) for chain in _chains(calls)]
    names = [call.name for call in calls if not call.steps]
    return min((n for n in lengths if n > 1), default=min(map(names.count, names), default=1))


def group_calls(calls: list[Call], steps: int, taken: set[str]) -> list[Series]:
    """A module that runs on two separate states is two populations."""
    found, forgetful = [], defaultdict[str, list[Call]](list)
    for chain in _chains(calls):
        first, length = chain[0], chain[0].steps or len(chain)
        if length == steps:
            found.append(Series(first.name, chain))
        elif length == 1 and not first.steps:
            forgetful[first.name].append(first)
        elif length % steps == 0 and len({call.name for call in calls}) > 1:
            raise UnsupportedError(
                first.place.say(
                    f"runs {length // steps} times a step on the same state. Give each use a "
                    "neuron of its own."
                )
            )
        else:
            raise LayoutError(first.place.say(f"keeps its state for {length} of {steps} steps"))
    for name, single in forgetful.items():
        uses, rest = divmod(len(single), steps)
        if rest:
            raise LayoutError(single[0].place.say(f"runs {len(single)} times in {steps} steps"))
        found += [Series(name, single[use::uses], False) for use in range(uses)]

    position = {call: index for index, call in enumerate(calls)}
    named: dict[str, Series] = {}
    for series in sorted(found, key=lambda series: position[series.calls[0]]):
        name = unused_name(series.name, named.keys() | taken - {series.name})
        named[name] = Series(name, series.calls, series.has_memory)
    return list(named.values())
