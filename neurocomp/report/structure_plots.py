"""Plots that name a network's layers. The names are drawn as they are, never as mathematics."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from neurocomp.cost import Cost
from neurocomp.network import Network
from neurocomp.placement.model import tile_coordinates
from neurocomp.profile import System
from neurocomp.program import Program
from neurocomp.report.plots import GREY, panel, plain

if TYPE_CHECKING:
    from neurocomp.validation.sources import OwnError

_LONGEST_NAME, _MOST_NODES, _MOST_ROWS = 20, 40, 16
_COLOURS = [colormaps["tab20"](2 * n % 20 + n // 10) for n in range(20)]


def _short(name: str) -> str:
    return plain(name if len(name) <= _LONGEST_NAME else f"…{name[1 - _LONGEST_NAME :]}")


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
        if source == target:
            style |= {"connectionstyle": "arc3,rad=2.5", "shrinkA": 0, "shrinkB": 0}
            axes.annotate("", (1.08, 1), (1.08, 0), boxes[source], arrowprops=style)
            continue
        bend = 0 if start - end == 1 else min(1.3, 4 / abs(start - end))
        style["patchA"], style["patchB"] = (boxes[n].get_bbox_patch() for n in (source, target))
        axes.annotate(
            "", (0, end), (0, start), arrowprops=style | {"connectionstyle": f"arc3,rad={bend}"}
        )
        if start - end == 1:
            axes.text(
                0.05, end + 0.5, _short(c.name), va="center", fontsize=8, color=style["color"]
            )
    axes.set(xlim=(-1, 1), ylim=(0.5 - len(names), 0.5))
    axes.set_axis_off()
    return figure


def _bars(rows: Sequence[tuple[str, Mapping[str, float]]], label: str) -> Figure:
    """The largest rows, stacked, in their own order."""
    largest = sorted(range(len(rows)), key=lambda n: -sum(rows[n][1].values()))[:_MOST_ROWS]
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
    owners, chips = np.argmax(counts, axis=0), placement.sites.max() // system.cores_per_chip + 1
    rows, columns = _places(int(chips), system)
    picture = np.ones((rows.max() + 1, columns.max() + 1, 4))
    picture[rows, columns, :3] = 0.9
    picture[rows[placement.sites], columns[placement.sites]] = np.array(_COLOURS)[
        owners % len(_COLOURS)
    ]
    figure, axes = panel()
    axes.imshow(picture, interpolation="nearest")
    axes.spines[:].set(visible=False)
    axes.set(xticks=[], yticks=[], xlabel="a square for each core; grey ones are idle")
    names, shown = list(placement.cores), np.unique(owners)[:9]
    handles = [Patch(color=_COLOURS[n % len(_COLOURS)]) for n in shown]
    labels = [f" {_short(names[n])}" for n in shown]
    figure.legend(handles, labels, ncols=3, loc="outside upper center", frameon=False, fontsize=9)
    return figure


def _places(chips: int, system: System) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each core, with gaps between tiles. The row of chips is wrapped."""
    cores, side = np.arange(system.cores_per_chip), math.ceil(math.sqrt(system.cores_per_tile))
    within = np.divmod(cores % system.cores_per_tile, side)
    rows, columns = tile_coordinates(cores, system).T * (side + 1) + within
    height, width = rows.max() + 4, columns.max() + 4
    down, across = np.divmod(
        np.arange(chips)[:, None], max(1, round(math.sqrt(chips * height / width)))
    )
    return (down * height + rows).ravel(), (across * width + columns).ravel()
