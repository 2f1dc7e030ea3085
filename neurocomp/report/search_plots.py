"""The many points of a search for bits, or of a sweep."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from neurocomp.report.plots import BLUE, GREY, ORANGE, plain

if TYPE_CHECKING:
    from neurocomp.validation.search import BitSearch
    from neurocomp.validation.sweeps import Sweep

_MOST_LINES = 10


def plot_front(search: BitSearch) -> Figure:
    has_energy = search.points[0].energy is not None
    has_labels = search.points[0].accuracy is not None
    figure = Figure(figsize=(4.2 * (1 + has_energy), 3.4), layout="constrained")
    panels = np.ravel(figure.subplots(1, 1 + has_energy, sharey=True))
    groups = (
        ([p for p in search.points if p.passed], "passes", {"color": BLUE, "s": 18}),
        ([p for p in search.points if not p.passed], "fails", {"color": ORANGE, "marker": "x"}),
        (search.front, "front", {"s": 90, "facecolors": "none", "edgecolors": GREY}),
        ([search.chosen] * bool(search.chosen), "chosen", {"color": "black", "marker": "*"}),
    )
    for axes, label in zip(panels, ("memory (KiB)", "estimated µJ a sample"), strict=False):
        for points, name, style in groups:
            is_first = axes is panels[0]
            xs = [(p.bytes or 0) / 1024 if is_first else 1e6 * (p.energy or 0) for p in points if p]
            ys = [100 * (p.error or 0 if p.accuracy is None else p.accuracy) for p in points if p]
            axes.scatter(xs, ys, label=name if is_first else None, **style)
        axes.set(xlabel=label)
        axes.locator_params(nbins=5)
    panels[0].set(ylabel="accuracy (%)" if has_labels else "distance from float (%)")
    figure.legend(ncols=4, loc="outside upper center", frameon=False, columnspacing=0.8)
    return figure


def plot_sweep(sweep: Sweep) -> Figure:
    """Along the axis with the most values, a line for each place on the others. Seeds are dots."""
    names = sorted((k for k in sweep.grid if k != "seed"), key=lambda k: -len(sweep.grid[k]))
    along, *others = names or ["seed"]
    others = [name for name in others if len(sweep.grid[name]) > 1]
    has_labels = any(row["accuracy"] is not None for row in sweep.rows)
    key, ticks = "accuracy" if has_labels else "error", sweep.grid[along]
    lines = defaultdict[str, list[dict[str, Any]]](list)
    for row in (row for row in sweep.rows if row[key] is not None):
        lines[plain(", ".join(f"{name} = {row[name]}" for name in others))].append(row)
    figure = Figure(figsize=(6.4, 3.8 + 0.2 * min(len(lines), _MOST_LINES)), layout="constrained")
    axes = figure.subplots()
    for label, rows in list(lines.items())[:_MOST_LINES]:
        xs, ys, passed = np.transpose(
            [(ticks.index(r[along]), 100 * r[key], r["verdict"] == "passed") for r in rows]
        )
        means = [ys[xs == place].mean() if place in xs else np.nan for place in range(len(ticks))]
        (line,) = axes.plot(means, label=label)
        for kind, marker in ((1, "o"), (0, "x")):
            axes.plot(xs[passed == kind], ys[passed == kind], marker, color=line.get_color())
    shown = range(0, len(ticks), 1 + len(ticks) // 12)
    axes.set_xticks(shown, [plain(ticks[place]) for place in shown])
    axes.set(
        xlabel=plain(along), ylabel="accuracy (%)" if has_labels else "distance from float (%)"
    )
    cut = f"; {_MOST_LINES} of {len(lines)} lines" * (len(lines) > _MOST_LINES)
    axes.set_title(f"dots pass validation, crosses do not{cut}", fontsize=10)
    if others and lines:
        figure.legend(loc="outside lower center", frameon=False, fontsize=9)
    return figure
