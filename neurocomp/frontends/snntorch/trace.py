"""One watched run of a model, and the network that it shows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from torch import nn

from neurocomp.frontends.builder import Builder
from neurocomp.frontends.signals import Signal, Weights
from neurocomp.frontends.snntorch.calls import Series, group_calls
from neurocomp.frontends.snntorch.driver import Example, Layout, drive
from neurocomp.frontends.snntorch.neurons import Translation, translate
from neurocomp.frontends.snntorch.outputs import Reading, read_outputs
from neurocomp.frontends.snntorch.resolver import Clock, KeepsState, Resolver, sample_shape
from neurocomp.network import Network
from neurocomp.storage import frozen


@dataclass(frozen=True)
class Trace:
    clock: Clock
    series: list[Series]
    parts: dict[str, Translation]
    readings: list[Reading]
    names: set[str]  # of the model's modules
    last_placeholder: int

    def build(self) -> Network:
        clock, series, parts = self.clock, self.series, self.parts
        layout = clock.layout
        builder = Builder(self.names | parts.keys() | layout.shapes.keys())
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
        for reading in self.readings:
            signal = resolver.resolve(reading.numbers, reading.place)
            builder.add_output(reading.name, signal.reshaped(reading.shape))
        return builder.finish()


def trace_model(
    model: nn.Module,
    example: Example,
    layout: Layout,
    x: Mapping[str, np.ndarray],
    keeps_values: bool,
) -> Trace:
    tracer, returned = drive(model, example, layout, x, keeps_values)
    names = set(tracer.modules)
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
    return Trace(clock, series, parts, readings, names, tracer.last_placeholder)
