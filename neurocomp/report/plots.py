"""Float against fixed point, as matplotlib figures. Users' names stay out of them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from neurocomp.storage import atomic_write
from neurocomp.validation.verdict import LayerComparison, LearningComparison

_BOTH, _FLOAT, _FIXED = "#8a8f98", "#0072b2", "#d55e00"
_MOST_POINTS = 5_000


def _panels() -> tuple[Figure, Any, Any]:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    wide, square = figure.subplots(1, 2, width_ratios=(2, 1))
    return figure, wide, square


def _against(axes: Any, exact: np.ndarray, fixed: np.ndarray, title: str) -> None:
    shown = np.random.default_rng(0).permutation(exact.size)[:_MOST_POINTS]
    axes.scatter(exact.ravel()[shown], fixed.ravel()[shown], s=8, color=_FLOAT, alpha=0.5, lw=0)
    middle = float(exact.mean())
    axes.axline((middle, middle), slope=1, color=_BOTH, linewidth=0.8, zorder=0)
    axes.locator_params(nbins=4)
    axes.set(xlabel="float", ylabel="fixed point", title=title)


def plot_layer(layer: LayerComparison) -> Figure:
    figure, raster, rates = _panels()
    exact, fixed = layer.float_raster, layer.fixed_raster
    for spikes, colour, label in (
        (exact & fixed, _BOTH, "both"),
        (exact & ~fixed, _FLOAT, "float only"),
        (fixed & ~exact, _FIXED, "fixed point only"),
    ):
        raster.scatter(*np.nonzero(spikes), s=9, marker="s", color=colour, label=label, lw=0)
    steps, neurons = exact.shape
    raster.set(xlabel="step", ylabel="neuron", xlim=(-1, steps), ylim=(-1, neurons))
    raster.set_title("First sample", loc="left")
    raster.legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 0.98), frameon=False, fontsize=9)
    _against(rates, layer.float_rates, layer.fixed_rates, "Spikes per step, by neuron")
    return figure


def plot_learning(learning: LearningComparison) -> Figure:
    figure, histogram, changes = _panels()
    exact, fixed = learning.float_change.ravel(), learning.fixed_change.ravel()
    bins = np.histogram_bin_edges(np.concatenate([exact, fixed]), 30)
    histogram.hist(exact, bins, histtype="step", color=_FLOAT, label="float")
    histogram.hist(fixed, bins, histtype="step", color=_FIXED, label="fixed point")
    histogram.set(xlabel="weight change", ylabel="synapses")
    histogram.legend(frameon=False)
    _against(changes, exact, fixed, "Weight change, by synapse")
    return figure


def write_pictures(pictures: Mapping[str, np.ndarray], path: Path) -> None:
    """Side by side under their titles, on one scale."""
    figure = Figure(figsize=(4 * len(pictures), 4.2), layout="constrained")
    values = np.concatenate([picture.ravel() for picture in pictures.values()])
    low, high = np.nanquantile(values, [0.001, 0.999])
    end = max(-low, high)
    scale = ("RdBu_r", -end, end) if low < 0 else ("Greys", 0, high)
    panels = np.ravel(figure.subplots(1, len(pictures)))
    for axes, (title, picture) in zip(panels, pictures.items(), strict=True):
        image = axes.imshow(
            picture, scale[0], vmin=scale[1], vmax=scale[2], interpolation="nearest"
        )
        axes.set(title=title, xticks=[], yticks=[], facecolor=_BOTH)
    figure.colorbar(image, ax=panels, shrink=0.8)
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)
