"""Plots that name a network's layers. The names are drawn as they are, never as mathematics."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from neurocomp.network import Network
from neurocomp.placement import Cost
from neurocomp.placement.model import tile_coordinates
from neurocomp.program import Program
from neurocomp.report.plots import GREY, panel
from neurocomp.validation.sources import OwnError

MOST_ROWS = 16

_LONGEST_NAME, _MOST_NODES = 20, 40
_COLOURS = [colormaps["tab20"](2 * n % 20 + n // 10) for n in range(20)]


def _short(name: str) -> str:
    text = name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}"
    return text.replace("$", r"\$")


def plot_graph(network: Network, blamed: Collection[str]) -> Figure:
    """From top to bottom. Skips bend to one side, and feedback to the other."""
    names = list(network.sizes)[:_MOST_NODES]
    figure, axes = panel(max(2.2, 0.62 * len(names)))
    boxes, inputs = {}, {source.name for source in network.inputs}
    for row, name in enumerate(names):
        face = "#fde3d3" if name in blamed else "white" if name in inputs else "#e3eef7"
        text = f"{_short(name)}  {'x'.join(f'{n:,}' for n in network.shape(name))}"
        box = {"boxstyle": "round,pad=0.4", "facecolor": face, "edgecolor": GREY}
        boxes[name] = axes.text(0, -row, text, ha="center", va="center", bbox=box)
    edges = {
        (c.source, c.target): c for c in sorted(network.connections, key=lambda c: bool(c.rule))
    }
    for (source, target), c in edges.items():
        if source not in boxes or target not in boxes:
            continue
        start, end = -names.index(source), -names.index(target)
        style: dict[str, Any] = {"arrowstyle": "-|>", "color": "#009e73" if c.rule else "#444444"}
        ends = (0.0, float(end)), (0.0, float(start))
        if source == target:
            ends = (0.62, end + 0.2), (0.62, end - 0.2)
            style |= {"connectionstyle": "arc3,rad=1.8", "shrinkA": 0, "shrinkB": 0}
        else:
            style |= {
                "patchA": boxes[source].get_bbox_patch(),
                "patchB": boxes[target].get_bbox_patch(),
            }
            style["connectionstyle"] = (
                f"arc3,rad={0 if start - end == 1 else min(1.3, 4 / abs(start - end))}"
            )
        axes.annotate("", *ends, arrowprops=style)
        if start - end == 1:
            axes.text(
                0.05, end + 0.5, _short(c.name), va="center", fontsize=8, color=style["color"]
            )
    axes.set(xlim=(-1, 1), ylim=(0.5 - len(names), 0.5))
    axes.set_axis_off()
    return figure


def _bars(rows: Sequence[tuple[str, Mapping[str, float]]], label: str) -> Figure:
    """The largest rows, stacked, in their own order."""
    largest = sorted(range(len(rows)), key=lambda n: -sum(rows[n][1].values()))[:MOST_ROWS]
    rows = [rows[n] for n in sorted(largest)]
    kinds = list(dict.fromkeys(k for _, parts in rows for k, value in parts.items() if value))
    figure, axes = panel(1.2 + 0.32 * len(rows) + 0.2 * -(-len(kinds) // 2))
    left = np.zeros(len(rows))
    for kind, colour in zip(kinds, _COLOURS, strict=False):
        widths = np.nan_to_num([parts.get(kind, 0) for _, parts in rows], posinf=0)
        axes.barh(range(len(rows)), widths, 0.6, left, label=kind, color=colour)
        left = left + widths
    axes.set_yticks(range(len(rows)), [_short(name) for name, _ in rows])
    axes.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    axes.locator_params("x", nbins=5)
    if len(kinds) > 1:
        figure.legend(ncols=2, loc="outside upper center", frameon=False, fontsize=9)
    return figure


def plot_errors(errors: Sequence[OwnError]) -> Figure:
    rows = [(error.connection or error.layer, error.strains) for error in errors]
    return _bars(rows, "error of each source alone, in limits")


def plot_energy(cost: Cost) -> Figure:
    energies = cost.energy_by_layer | {"(static)": cost.static_energy}
    return _bars([(k, {"energy": 1e6 * v}) for k, v in energies.items()], "estimated µJ a sample")


def plot_cores(program: Program) -> Figure:
    """Each core in the colour of the layer that has most of its neurons."""
    placement, system = program.placement, program.profile.system
    assert placement and system
    counts = [
        np.bincount(cores, minlength=len(placement.sites)) for cores in placement.cores.values()
    ]
    owners, side = np.argmax(counts, axis=0), int(np.ceil(np.sqrt(system.cores_per_tile)))
    within = np.divmod(placement.sites % system.cores_per_chip % system.cores_per_tile, side)
    rows, columns = (tile_coordinates(placement.sites, system) * (side + 1)).T + within
    # The chips lie in one long row, which is wrapped to fit.
    height = -(-system.cores_per_chip // (system.cores_per_tile * system.tiles_per_row)) * (
        side + 1
    )
    width, chips = (system.tiles_per_row + 1) * (side + 1), rows // height
    across = max(1, round(np.sqrt((chips.max() + 1) * height / width)))
    rows, columns = chips // across * (height + 2) + rows % height, chips % across * width + columns
    picture = np.ones(
        (max(rows.max(), height - 2) + 1, max(columns.max(), width - side - 3) + 1, 4)
    )
    picture[rows, columns] = np.array(_COLOURS)[owners % len(_COLOURS)]
    figure, axes = panel()
    axes.imshow(picture, interpolation="nearest")
    axes.spines[:].set(visible=True, color=GREY)
    axes.set(xticks=[], yticks=[])
    names, shown = list(placement.cores), np.unique(owners)[:9]
    handles = [Patch(color=_COLOURS[n % len(_COLOURS)]) for n in shown]
    labels = [f" {_short(names[n])}" for n in shown]
    figure.legend(handles, labels, ncols=3, loc="outside upper center", frameon=False, fontsize=9)
    return figure
