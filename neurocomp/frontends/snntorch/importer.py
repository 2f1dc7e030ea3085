"""Finds how a model takes its input, and imports it in the first way that the probe confirms."""

import warnings
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import nn

from neurocomp.errors import NeurocompError, NeurocompWarning, UnsupportedError, require
from neurocomp.frontends.snntorch.attachment import adopt_learners, check_attachments, forward_hooks
from neurocomp.frontends.snntorch.calls import LayoutError, Series
from neurocomp.frontends.snntorch.driver import Example, Layout, possible_layouts
from neurocomp.frontends.snntorch.outputs import Reading
from neurocomp.frontends.snntorch.probe import Probe, probe_input, recorded
from neurocomp.frontends.snntorch.resolver import (
    KeepsState,
    MixesSamples,
)
from neurocomp.frontends.snntorch.sandbox import MayChangeWeights, sandbox
from neurocomp.frontends.snntorch.trace import trace_model
from neurocomp.network import Network

# For a model that may hold values back for longer than a short probe lasts.
_LONG_PROBE_STEPS = 160


@dataclass(frozen=True)
class Import:
    network: Network
    neurons: dict[str, nn.Module]
    notes: list[str]
    forgets: bool
    may_have_missed_a_delay: bool
    layout: Layout
    example: Example
    is_in_turn: bool  # whether each module's populations run step by step, one after another


def unwrapped(model: nn.Module) -> nn.Module:
    require(
        isinstance(model, nn.Module), f"the model must be an nn.Module, not {type(model).__name__}"
    )
    model = getattr(model, "_orig_mod", model)  # what torch.compile wrapped
    model = model.module if isinstance(model, nn.DataParallel) else model
    return model


def import_model(model: nn.Module, example: Any) -> Import:
    """See `nc.from_snntorch`."""
    model = unwrapped(model)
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
        result, notes = _import_with_rules(model, Example(model, example, like), True)
    except MayChangeWeights:
        result, notes = _import_with_rules(model, Example(model, example, like), False)
    for note in notes:
        warnings.warn(note, NeurocompWarning, stacklevel=3)
    return result


def read_again(model: nn.Module, known: Import) -> Network:
    """The network with the model's present values. The probe has already vouched for the rest."""
    with sandbox(model, share_weights=False):
        layout = known.layout
        return trace_model(
            model, known.example, layout, probe_input(layout), keeps_values=False
        ).build()


def _import_with_rules(
    model: nn.Module, example: Example, share_weights: bool
) -> tuple[Import, list[str]]:
    hooks = forward_hooks(model)
    with sandbox(model, share_weights):
        notes = list(adopt_learners(model, hooks))
        result = _best_import(model, example)
        check_attachments(model, result.network, result.neurons, hooks)
    return result, notes + result.notes


def _best_import(model: nn.Module, example: Example) -> Import:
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


def _import_with_delays(model: nn.Module, example: Example, layout: Layout) -> Import:
    can_be_longer = layout.style != "static" and layout.steps < _LONG_PROBE_STEPS
    try:
        result: Import | KeepsState = _import(model, example, layout)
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


def _import(model: nn.Module, example: Example, layout: Layout) -> Import:
    """Probe until every layer has both fired and kept still, so that all of it was seen at work.

    A layer that does not gets another threshold, in the sandbox only, for the next probe.
    """
    x, thresholds = probe_input(layout), dict[nn.Module, float]()
    result: Import | None = None
    while True:
        with sandbox(model):
            for module, value in thresholds.items():
                _set_threshold(module, value)
            trace = trace_model(model, example, layout, x, keeps_values=True)
            series, parts, readings = trace.series, trace.parts, trace.readings
            if result is None:
                calls = trace.clock.history.calls
                position = {call: index for index, call in enumerate(calls)}
                result = Import(
                    trace.build(),
                    {s.name: s.calls[0].module for s in series},
                    _notes(series, readings),
                    not all(s.has_memory for s in series),
                    trace.last_placeholder >= len(calls) - len(calls) // layout.steps,
                    layout,
                    example,
                    all(
                        position[b.calls[0]] < position[a.calls[-1]]
                        for a, b in combinations(series, 2)
                        if a.calls[0].module is b.calls[0].module
                    ),
                )
        sizes = {name: part.spike_size for name, part in parts.items()}
        populations = {name: part.population for name, part in parts.items()}
        Probe(result.network, layout, x, series, sizes).check(populations, readings)
        if not (change := _threshold_to_try(series, layout, thresholds)):
            return result
        thresholds |= change
        del trace, series, readings  # before the next probe takes as much again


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
