"""Attached rules inside the user's own torch loop, and learned weights back in the model."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import nn

from neurocomp.draws import RANDOM_BITS, Draw
from neurocomp.errors import require, unknown
from neurocomp.expr import Expr
from neurocomp.expr.evaluate import evaluator
from neurocomp.frontends.snntorch.attachment import attachment_of
from neurocomp.frontends.snntorch.importer import import_model, unwrapped
from neurocomp.frontends.snntorch.neurons import spike_size
from neurocomp.network import Connection, Network
from neurocomp.program import Program, network_of

_TORCH_NAMES = {"power": "pow"}


def copy_weights(learned: Network | Program, model: nn.Module) -> None:
    """Put the weights of `learned`'s plastic connections into the model's layers of those names."""
    require(
        isinstance(learned, Network | Program),
        f"copy_weights takes result.model or runner.model, not a {type(learned).__name__}",
    )
    modules, pairs = dict(unwrapped(model).named_modules()), []
    for c in (c for c in network_of(learned).connections if c.rule):
        weight = getattr(modules.get(c.name), "weight", None)
        require(
            isinstance(weight, nn.Parameter) and weight.shape == c.weights.shape,
            f"{c.name}: the model has no layer of that name with weights {list(c.weights.shape)}",
        )
        pairs.append(
            (weight, learned.weights(c.name) if isinstance(learned, Program) else c.weights)
        )
    require(pairs, "copy_weights: no connection has a rule, so nothing was learned")
    with torch.no_grad():
        for weight, values in pairs:
            weight.copy_(torch.tensor(values))  # type: ignore[union-attr]


class Learner:
    """Applies a model's attached rules while the model runs, until it is closed.

    Weights change as soon as all of a step's signals are there. A rule whose factors are inputs
    waits for `step`. The changes of a batch's samples are summed.
    """

    def __init__(self, model: nn.Module, example: Any) -> None:
        self._model, found = unwrapped(model), import_model(model, example)
        modules, network = dict(self._model.named_modules()), found.network
        self._rules = [_Rule(network, c, modules[c.name]) for c in network.connections if c.rule]
        require(self._rules, "the model has no rule; see nc.attach")
        for name in (name for rule in self._rules for name in rule.populations):
            require(
                list(found.neurons.values()).count(found.neurons[name]) == 1,
                f"{name}: its module serves several layers, so its rule cannot tell them apart",
            )
        self._hooks = []
        for rule in self._rules:
            self._hooks.append(rule.layer.register_forward_hook(rule.on_layer))
            for name in rule.populations:
                hook = rule.on_neuron(name)
                self._hooks.append(found.neurons[name].register_forward_hook(hook))

    def step(self, **factors: Any) -> None:
        """Give the factors for the step that the model has just taken."""
        wanted = {name for rule in self._rules for name in rule.inputs.values()}
        for name in factors.keys() - wanted:
            raise unknown("factor", name, wanted)
        require(
            wanted <= factors.keys(), f"step needs {', '.join(sorted(wanted - factors.keys()))}"
        )
        for rule in (rule for rule in self._rules if rule.inputs):
            rule.on_factors(factors)

    def reset(self) -> None:
        """Between samples: clears the traces, but not slow variables."""
        for rule in self._rules:
            rule.reset()

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def __enter__(self) -> Learner:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()


class _Rule:
    """Values are [B, n] for neurons. For synapses they are [B, target, source] if dense."""

    def __init__(self, network: Network, c: Connection, layer: Any) -> None:
        assert c.rule and attachment_of(layer)
        self.name, self.layer, self._rule = c.name, layer, c.rule.plasticity
        sources = network.readings(c)
        self._sizes = {"shared": 1, "pre": network.sizes[c.source], "post": network.sizes[c.target]}
        self._arriving = [key for key in sources if key in ("pre", "pre_activity")]
        others = {key: source for key, source in sources.items() if key not in self._arriving}
        self.inputs = {
            key: s.name for key, s in others.items() if s.name in {i.name for i in network.inputs}
        }
        self._sent = {key: source for key, source in others.items() if key not in self.inputs}
        self.populations = {c.target, *(source.name for source in self._sent.values())}
        self._places: dict[str, torch.Tensor] = {}
        if c.wiring.windows:
            listed = c.wiring.synapses(c.weights, network.sizes[c.source])
            self._places = {
                key: torch.tensor(values.astype(np.int64), device=layer.weight.device)
                for key, values in zip(("post", "pre", "w"), listed, strict=True)
            }
        self._slow = {
            name: self._tensor(values)[None] for name, values in network.slow_state(c).items()
        }
        self.reset()

    def reset(self) -> None:
        self._fast: dict[str, torch.Tensor] = {}
        self._signals: dict[str, torch.Tensor] = {}
        self._awaited: set[str] | None = None
        self._steps = 0

    def _tensor(self, values: Any) -> torch.Tensor:
        own = values.detach() if torch.is_tensor(values) else torch.tensor(np.asarray(values))
        return own.to(self.layer.weight)

    def on_layer(self, _layer: nn.Module, args: Any, _result: Any) -> None:
        require(
            self._awaited is None,
            f"{self.name}: the model took a step before its rule had finished the last. Call "
            f"learner.step({', '.join(f'{name}=...' for name in self.inputs.values())}) after "
            "each.",
        )
        given = self._tensor(args[0]).reshape(-1, self._sizes["pre"])
        if "pre" in self._arriving:
            require(((given == 0) | (given == 1)).all(), f"{self.name}: its rule needs spikes")
        self._signals = dict.fromkeys(self._arriving, given)
        self._awaited = {*self.populations, *self.inputs}

    def on_neuron(self, population: str) -> Any:
        def hook(module: Any, _args: Any, result: Any) -> None:
            for key, source in self._sent.items():
                if source.name == population:
                    spikes = result[0] if isinstance(result, tuple) else result
                    sent = spikes / spike_size(module) if source.signal == "spikes" else module.mem
                    self._signals[key] = self._tensor(sent)
            self._received(population)

        return hook

    def on_factors(self, factors: dict[str, Any]) -> None:
        require(self._awaited is not None, "step follows one step of the model")
        self._signals |= {key: self._tensor(factors[name]) for key, name in self.inputs.items()}
        self._received(*self.inputs)

    def _received(self, *names: str) -> None:
        if self._awaited is not None:
            self._awaited -= set(names)
            if not self._awaited:
                self._awaited = None
                with torch.no_grad():
                    self._apply()

    def _compute(self, node: Expr, args: list[Any]) -> torch.Tensor:
        if not args:
            return self._tensor(node.range.low)
        args = [args[0] != 0, *args[1:]] if node.op == "where" else args
        result: torch.Tensor = getattr(torch, _TORCH_NAMES.get(node.op, node.op))(*args)
        return result.to(self.layer.weight.dtype)

    def _at_synapses(self, values: torch.Tensor, scope: str) -> torch.Tensor:
        if scope == "synapse" or not values.ndim:
            return values
        if self._places:
            return (
                values
                if scope == "shared"
                else values.expand(-1, self._sizes[scope])[:, self._places[scope]]
            )
        return values[:, None, :] if scope == "pre" else values[:, :, None]

    def _draw(self, draw: Draw, shape: Any) -> torch.Tensor:
        if draw.every:
            return self._tensor(self._steps % draw.every == 0)
        return self._tensor(torch.randint(2**RANDOM_BITS, shape))

    def _apply(self) -> None:
        rule, weight, self._steps = self._rule, self.layer.weight, self._steps + 1
        values: dict[Expr, torch.Tensor] = {}
        for r in rule.readings:
            given, size = self._signals[r.symbol.name], self._sizes[r.scope]
            require(
                given.numel() % size == 0,
                f"{self.name}: {r.symbol.name} takes {size} values a sample",
            )
            values[r.symbol] = given.reshape(-1, size)
        batch = max((len(v) for v in values.values()), default=1)
        own = weight.flatten()[self._places["w"]] if self._places else weight
        values |= {draw.symbol: self._draw(draw, (batch, *own.shape)) for draw in rule.draws}
        symbols, stored = [v.symbol for v in rule.variables], self._slow | self._fast
        old = {s: stored.get(s.name, self._tensor(0)) for s in symbols}
        values |= zip(
            symbols, evaluator((v.decayed for v in rule.variables), self._compute)(old), strict=True
        )
        spread = {s: self._at_synapses(v, rule.scopes[s]) for s, v in values.items()} | {
            rule.weight: own
        }
        for v in rule.variables:
            (new,) = evaluator([v.updated], self._compute)(
                spread if v.side == "synapse" else values
            )
            new = new.expand(batch, *(own.shape if v.side == "synapse" else [self._sizes[v.side]]))
            (self._slow if v.slow else self._fast)[v.symbol.name] = (
                new.mean(0, keepdim=True) if v.slow else new
            )
        change = evaluator([rule.change], self._compute)(spread)[0].expand(batch, *own.shape).sum(0)
        if self._places:
            change = (
                weight.new_zeros(weight.numel())
                .index_add_(0, self._places["w"], change)
                .view_as(weight)
            )
        weight.data = (weight.data + change).clamp_(*rule.bounds)
