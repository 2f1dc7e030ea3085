"""A validation report as one HTML file, or as a cell of a notebook."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from neurocomp.network import Connection, Network
from neurocomp.report import plots, structure_plots
from neurocomp.report.summary import cost_table, headline, notes, summarise, tables
from neurocomp.storage import PathLike, atomic_write

if TYPE_CHECKING:
    from neurocomp.validation.report import Report

_MOST_LAYERS, _MOST_CONNECTIONS = 8, 6  # that get plots, so that the page stays small
_SMALLEST_FIELD = 3


@dataclass(frozen=True)
class Plot:
    title: str
    draw: Callable[[], Figure]

    @property
    def source(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(plots.as_png(self.draw())).decode()}"


def plots_of(report: Report) -> dict[str, list[Plot]]:
    """By section. In a large network, the layers that findings or failed checks name come first."""
    program, network = report.program, report.program.network
    blamed = [finding.layer for finding in report.findings]
    notable = {
        *blamed,
        *(check.subject for check in report.failures),
        network.outputs[0].population,
    }
    layers = sorted(report.layers, key=lambda x: (x.name not in blamed, x.name not in notable))
    shown = {layer.name for layer in layers[:_MOST_LAYERS]}
    overview = [Plot("Network", partial(structure_plots.plot_graph, network, blamed))]
    if report.errors:
        overview.append(
            Plot("Sources of error", partial(structure_plots.plot_errors, report.errors))
        )
    chip = []
    if program.placement:
        chip.append(Plot("Cores", partial(structure_plots.plot_cores, program)))
    if report.cost:
        chip.append(Plot("Energy", partial(structure_plots.plot_energy, report.cost)))
    connections = sorted(network.connections, key=lambda c: (not c.rule, c.target not in blamed))
    kept = connections[:_MOST_CONNECTIONS]
    return {
        "overview": overview,
        "layers": list(_layer_plots(report, shown)),
        "weights": [
            plot for c in network.connections if c in kept for plot in _weight_plots(report, c)
        ],
        "chip": chip,
    }


def _layer_plots(report: Report, shown: set[str]) -> Iterator[Plot]:
    for layer in (layer for layer in report.layers if layer.name in shown):
        if layer.rasters is not None:
            yield Plot(f"{layer.name}: spikes", partial(plots.plot_raster, layer.rasters))
        yield Plot(f"{layer.name}: voltage", partial(plots.plot_voltage, layer))
        what = "mean values" if layer.rasters is None else "spikes a step"
        yield Plot(f"{layer.name}: {what}, by neuron", partial(plots.plot_against, *layer.rates))


def _weight_plots(report: Report, c: Connection) -> Iterator[Plot]:
    trajectory = next((t for t in report.learning if t.name == c.name), None)
    both = trajectory.end if trajectory else (c.weights, report.program.weights(c.name))
    learned = "learned " * bool(trajectory)
    yield Plot(f"{c.name}: {learned}weights", partial(plots.plot_weights, *both))
    if shape := _field_shape(report.program.network, c):
        fields = (np.reshape(weights, (len(weights), -1, *shape))[:, 0] for weights in both)
        yield Plot(f"{c.name}: {learned}receptive fields", partial(plots.plot_fields, *fields))
    if trajectory:
        changes = trajectory.float_change, trajectory.fixed_change
        yield Plot(f"{c.name}: learning curve", partial(plots.plot_learning, trajectory))
        yield Plot(f"{c.name}: some weights", partial(plots.plot_trajectories, trajectory))
        yield Plot(f"{c.name}: change, by synapse", partial(plots.plot_against, *changes))
    if window := report.windows.get(c.name):
        yield Plot(f"{c.name}: STDP window", partial(plots.plot_window, window))


def _field_shape(network: Network, c: Connection) -> tuple[int, ...] | None:
    """Of weights that look at an input picture: a kernel, or a flat input of square size."""
    if all(source.name != c.source for source in network.inputs):
        return None
    shape = c.weights.shape[2:] if c.wiring.windows else network.shape(c.source)[-2:]
    if c.wiring.is_plain and len(shape) == 1 and math.isqrt(shape[0]) ** 2 == shape[0]:
        shape = (math.isqrt(shape[0]),) * 2
    is_picture = len(shape) == 2 and min(shape) >= _SMALLEST_FIELD
    return shape if is_picture and (c.wiring.windows or c.wiring.is_plain) else None


def render(report: Report, template: str) -> str:
    environment = Environment(
        loader=PackageLoader("neurocomp.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["percent"] = "{:.1%}".format
    summary = summarise(report.program)
    return environment.get_template(template).render(
        report=report,
        plots=plots_of(report),
        headline=headline(summary),
        tables=tables(summary),
        costs=report.cost and cost_table(report.cost),
        notes=notes(summary),
        most_layers=_MOST_LAYERS,
    )


def write_page(report: Report, path: PathLike) -> None:
    page = render(report, "page.html.jinja")
    with atomic_write(path) as file:
        file.write(page.encode())
