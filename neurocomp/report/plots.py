"""Float against fixed point, as matplotlib figures that stay readable on a phone."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from neurocomp.data.tiles import mosaic
from neurocomp.storage import atomic_write

if TYPE_CHECKING:
    from neurocomp.validation.totals import Trajectory
    from neurocomp.validation.verdict import LayerComparison
    from neurocomp.validation.windows import Window

GREY, BLUE, ORANGE = "#8a8f98", "#0072b2", "#d55e00"
_STYLES = {"color": BLUE, "label": "float"}, {"color": ORANGE, "label": "fixed point", "ls": "--"}
_MOST_POINTS, _MOST_STEPS = 3_000, 150


def panel(height: float = 3.0) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.2, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(text: object) -> str:
    """So that matplotlib draws it as it is, never as mathematics."""
    return str(text).replace("$", r"\$")


def as_png(figure: Figure) -> bytes:
    figure.savefig(png := BytesIO(), format="png", dpi=140)
    return png.getvalue()


def write_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=120)


def _legend(figure: Figure, **options: Any) -> Figure:
    figure.legend(
        ncols=3, loc="outside upper center", frameon=False, fontsize=9, columnspacing=1, **options
    )
    return figure


def plot_against(exact: np.ndarray, fixed: np.ndarray) -> Figure:
    figure, axes = panel()
    shown = np.random.default_rng(0).choice(exact.size, min(exact.size, _MOST_POINTS), False)
    axes.scatter(exact.flat[shown], fixed.flat[shown], s=12, color=BLUE, alpha=0.5, lw=0)
    middle = float(np.nan_to_num(exact.mean(), posinf=0, neginf=0))
    axes.axline((middle, middle), slope=1, color=GREY, linewidth=0.8, zorder=0)
    axes.locator_params(nbins=4)
    axes.set(xlabel="float", ylabel="fixed point")
    return figure


def plot_raster(rasters: np.ndarray) -> Figure:
    (figure, axes), (exact, fixed) = panel(), rasters[:, :_MOST_STEPS]
    steps, neurons = exact.shape
    for spikes, colour, label in (
        (exact & fixed, GREY, "both"),
        (exact & ~fixed, BLUE, "float only"),
        (fixed & ~exact, ORANGE, "fixed point only"),
    ):
        size = np.clip(400 / max(steps, neurons), 3, 16)
        axes.scatter(*np.nonzero(spikes), s=size, marker="s", color=colour, label=label, lw=0)
    axes.set(xlabel="step", ylabel="neuron", xlim=(-1, steps), ylim=(-1, neurons))
    axes.locator_params(integer=True)
    return _legend(figure, markerscale=5 / np.sqrt(size))


def plot_voltage(layer: LayerComparison) -> Figure:
    (figure, axes), voltages = panel(), layer.voltages[:, :_MOST_STEPS]
    neuron = np.abs(voltages[0] - voltages[1]).sum(axis=0).argmax()
    for values, style in zip(voltages[..., neuron], _STYLES, strict=True):
        axes.plot(values, linewidth=1.2, **style)
    axes.set(xlabel="step", ylabel=f"neuron {neuron}")
    return _legend(figure)


def plot_weights(exact: np.ndarray, fixed: np.ndarray) -> Figure:
    figure, axes = panel()
    values = [np.nan_to_num(w.ravel()[:: 1 + w.size // 1_000_000]) for w in (exact, fixed)]
    bins = np.histogram_bin_edges(np.concatenate(values).astype(float), 41)
    for own, style in zip(values, _STYLES, strict=True):
        axes.stairs(np.histogram(own, bins)[0] / own.size, bins, linewidth=1.3, **style)
    axes.set(xlabel="weight", ylabel="share of the synapses")
    axes.locator_params(nbins=5)
    return _legend(figure)


def plot_learning(trajectory: Trajectory) -> Figure:
    figure, axes = panel()
    styles = *_STYLES, {"color": GREY, "label": "difference"}
    for sizes, style in zip(np.transpose(trajectory.sizes), styles, strict=True):
        axes.plot(trajectory.steps, sizes, **style)
    axes.set(xlabel="step", ylabel="change of the weights (rms)")
    axes.locator_params(nbins=5)
    return _legend(figure)


def plot_trajectories(trajectory: Trajectory) -> Figure:
    figure, axes = panel()
    for weights, style in zip(np.swapaxes(trajectory.followed, 0, 1), _STYLES, strict=True):
        for line in axes.plot(trajectory.steps, weights, linewidth=1, **style)[1:]:
            line.set_label("_")
    axes.set(xlabel="step", ylabel="weight")
    axes.locator_params(nbins=5)
    return _legend(figure)


def plot_window(window: Window) -> Figure:
    figure, axes = panel()
    axes.axhline(0, color=GREY, linewidth=0.8)
    for changes, style in zip((window.float_changes, window.fixed_changes), _STYLES, strict=True):
        axes.plot(window.intervals, changes, marker=".", **style)
    axes.set(xlabel="steps from the pre to the post spike", ylabel="mean change")
    return _legend(figure)


def plot_fields(exact: np.ndarray, fixed: np.ndarray) -> Figure:
    """Each is [neurons, height, width]. Both are drawn on one scale."""
    pictures = {"float": mosaic(exact, 5), "fixed point": mosaic(fixed, 5)}
    figure = Figure(figsize=(4.2, 3.0), layout="constrained")
    values = np.concatenate([picture.ravel() for picture in pictures.values()])
    low, high = np.nanquantile(values, [0.001, 0.999])
    end = max(-low, high)
    colours, low, high = ("RdBu_r", -end, end) if low < 0 else ("Greys", 0, high)
    panels = np.ravel(figure.subplots(1, 2))
    for axes, (title, picture) in zip(panels, pictures.items(), strict=True):
        image = axes.imshow(picture, colours, vmin=low, vmax=high, interpolation="nearest")
        axes.set(xticks=[], yticks=[], facecolor=GREY)
        axes.set_title(title, fontsize=10)
    figure.colorbar(image, ax=panels, location="bottom", shrink=0.6, aspect=30)
    return figure
