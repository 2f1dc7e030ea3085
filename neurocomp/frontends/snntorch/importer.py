"""`nc.from_snntorch`."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from neurocomp.errors import NeurocompError, NeurocompWarning, UnsupportedError, require
from neurocomp.frontends.builder import Builder
from neurocomp.frontends.signals import Signal, Weights
from neurocomp.frontends.snntorch.attachment import adopt_learners, check_attachments, forward_hooks
from neurocomp.frontends.snntorch.calls import LayoutError, Series, group_calls
from neurocomp.frontends.snntorch.driver import Example, Layout, drive, possible_layouts
from neurocomp.frontends.snntorch.neurons import Translation, translate
from neurocomp.frontends.snntorch.outputs import Reading, read_outputs
from neurocomp.frontends.snntorch.probe import Probe, probe_input, recorded
from neurocomp.frontends.snntorch.resolver import (
    Clock,
    KeepsState,
    MixesSamples,
    Resolver,
    sample_shape,
)
from neurocomp.frontends.snntorch.sandbox import MayChangeWeights, sandbox
from neurocomp.network import Network
from neurocomp.storage import frozen

# For a model that may hold values back for longer than a short probe lasts.
_LONG_PROBE_STEPS = 160


@dataclass(frozen=True)
class _Import:
    network: Network
    neurons: dict[str, nn.Module]
    notes: list[str]
    forgets: bool
    may_have_missed_a_delay: bool


def from_snntorch(model: nn.Module, example: Any) -> Network:
    """Import a model built of snntorch's neurons, with its attached rules.

    `example` is what `model.forward` takes: a tensor, or a tuple or dict of arguments. Only
    shapes matter. The network is checked against the real model on a probe input, and the model
    is left exactly as it was.
    """
    require(
        isinstance(model, nn.Module), f"the model must be an nn.Module, not {type(model).__name__}"
    )
    model = getattr(model, "_orig_mod", model)  # what torch.compile wrapped
    model = model.module if isinstance(model, nn.DataParallel) else model
    for name, parameter in model.named_parameters():
        require(
            not nn.parameter.is_lazy(parameter), f"{name}: has no values yet; run the model once"
        )
    for name, module in model.named_modules():
        if isinstance(module, torch.jit.ScriptModule):
            raise UnsupportedError(
                f"{name or 'the model'}: is TorchScript, which cannot be watched as it runs. Pass "
                "the module that it was made from."
            )
    floats = (t for t in (*model.parameters(), *model.buffers()) if t.is_floating_point())
    like = next(floats, torch.zeros(())).new_zeros(())
    if like.element_size() < 4:
        raise UnsupportedError(f"the model computes in {like.dtype}; convert it with model.float()")

    try:
        network, notes = _import_with_rules(model, Example(model, example, like), True)
    except MayChangeWeights:
        network, notes = _import_with_rules(model, Example(model, example, like), False)
    for note in notes:
        warnings.warn(note, NeurocompWarning, stacklevel=2)
    return network


def _import_with_rules(
    model: nn.Module, example: Example, share_weights: bool
) -> tuple[Network, list[str]]:
    hooks = forward_hooks(model)
    with sandbox(model, share_weights):
        notes = list(adopt_learners(model, hooks))
        result = _best_import(model, example)
        check_attachments(model, result.network, result.neurons, hooks)
    return result.network, notes + result.notes


def _best_import(model: nn.Module, example: Example) -> _Import:
    """Where sizes coincide, an example can be read in several ways. The probe decides."""
    with sandbox(model):
        layouts = possible_layouts(model, example)
    problems, forgetful = list[NeurocompError](), None
    ruled_out = set()
    for layout in layouts:
        if (layout.style, layout.time_axis) in ruled_out:
            continue
        # One step of a sequence looks like a model without memory, so look further.
        if forgetful and layout.style != "sequence":
            continue
        try:
            result = _import_with_delays(model, example, layout)
        except NeurocompError as error:
            problems.append(error.with_traceback(None))
            # An axis that can have any length is a batch, and no part of one sample.
            if isinstance(error, MixesSamples) and layout.is_resized:
                ruled_out.add((layout.style, layout.time_axis))
            continue
        if not result.forgets:
            return result
        forgetful = forgetful or result
    if forgetful:
        return forgetful
    require(problems, "example: its tensors do not share their leading axes")
    # That the model does not run at all in some layout says least about what is wrong.
    raise min(problems, key=lambda problem: type(problem) is LayoutError)


def _import_with_delays(model: nn.Module, example: Example, layout: Layout) -> _Import:
    can_be_longer = layout.style != "static" and layout.steps < _LONG_PROBE_STEPS
    try:
        result: _Import | KeepsState = _import(model, example, layout)
    except KeepsState as error:
        result = error
    if can_be_longer and (isinstance(result, KeepsState) or result.may_have_missed_a_delay):
        try:
            return _import(model, example, replace(layout, steps=_LONG_PROBE_STEPS))
        except LayoutError:
            pass  # the model has its length built in
    if isinstance(result, KeepsState):
        raise result
    return result


def _import(model: nn.Module, example: Example, layout: Layout) -> _Import:
    """Probe until every layer has both fired and kept still, so that all of it was seen at work.

    A layer that does not gets another threshold, in the sandbox only, for the next probe.
    """
    x, names = probe_input(layout), set(dict(model.named_modules()))
    thresholds: dict[nn.Module, float] = {}
    result: _Import | None = None
    while True:
        with sandbox(model):
            for module, value in thresholds.items():
                _set_threshold(module, value)
            tracer, returned = drive(model, example, layout, x)
            series = group_calls(tracer.history.calls, layout.steps, names)
            clock = Clock(tracer.history, layout, series)
            parts = {
                s.name: translate(s.name, s.calls[0].module, sample_shape(s, layout), s.has_memory)
                for s in series
            }
            try:
                readings = read_outputs(returned, clock)
            except RecursionError:
                raise KeepsState(
                    "the model returns a running sum. Return the values of every step, and sum "
                    "result.output instead."
                ) from None
            if result is None:
                calls = len(tracer.history.calls)
                result = _Import(
                    _build(clock, series, parts, readings, names),
                    {s.name: s.calls[0].module for s in series},
                    _notes(series, readings),
                    not all(s.has_memory for s in series),
                    tracer.last_placeholder >= calls - calls // layout.steps,
                )
        sizes = {name: part.spike_size for name, part in parts.items()}
        populations = {name: part.population for name, part in parts.items()}
        Probe(result.network, layout, x, series, sizes).check(populations, readings)
        if not (change := _threshold_to_try(series, layout, thresholds)):
            return result
        thresholds |= change
        del tracer, returned, series, clock, readings  # before the next probe takes as much again


def _threshold_to_try(
    series: list[Series], layout: Layout, tried: dict[nn.Module, float]
) -> dict[nn.Module, float]:
    for each in series:
        module, steps = each.calls[0].module, range(layout.steps)
        fired = {bool(v) for t in steps for v in np.unique(recorded(each, "spikes", t, layout))}
        if module not in tried and len(fired) == 1:
            membranes = [recorded(each, "membrane", step, layout) for step in steps]
            return {module: float(np.quantile(membranes, 0.75))}
    return {}


def _set_threshold(module: Any, value: float) -> None:
    if hasattr(module, "delta_threshold"):
        module.delta_threshold = abs(value) / 4
    else:
        store = module._parameters if "threshold" in module._parameters else module._buffers
        store["threshold"] = torch.full_like(module.threshold, value, dtype=torch.float32)


def _build(
    clock: Clock,
    series: list[Series],
    parts: dict[str, Translation],
    readings: list[Reading],
    names: set[str],
) -> Network:
    layout = clock.layout
    builder = Builder(names | parts.keys() | layout.shapes.keys())
    resolver = Resolver(clock, builder, {name: part.spike_size for name, part in parts.items()})
    for name, shape in layout.shapes.items():
        builder.add_input(name, shape or (1,))
    for each in series:
        builder.add_population(parts[each.name].population, sample_shape(each, layout))
    for each in series:
        name, call, size = each.name, each.calls[-1], clock.sizes[each.name]
        start = (layout.steps - 1) * layout.samples * size if call.steps else 0
        current = resolver.resolve(call.current.at(start + np.arange(size)), call.place)
        if (feedback := parts[name].feedback) is not None:
            layer = Weights(f"{name}.rnn", frozen(feedback))
            own = Signal.of(name, "membrane", (size,), delay=1)
            current = builder.sum(name, [current, builder.weighted(own, layer, None, (size,))])
        builder.feed(name, current)
    for reading in readings:
        signal = resolver.resolve(reading.numbers, reading.place)
        builder.add_output(reading.name, signal.reshaped(reading.shape))
    return builder.finish()


def _notes(series: list[Series], readings: list[Reading]) -> list[str]:
    notes = [
        f"the network gives {r.name} for every step. What the model returns is "
        f'result.outputs["{r.name}"]{r.recovered_by}.'
        for r in readings
        if r.recovered_by
    ]
    if forgetful := [each.name for each in series if not each.has_memory]:
        notes.append(
            f"{', '.join(forgetful)}: the model clears this state in every step, so the network "
            "has no memory there either. If forward takes the state, put it in the example."
        )
    return notes
