"""The rule of one of snntorch's `STDPLearner`s."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import torch

from neurocomp.errors import NeurocompError, UnsupportedError, require
from neurocomp.expr import Expr, const, maximum, minimum, symbol
from neurocomp.expr.evaluate import evaluate
from neurocomp.rules import Rule
from neurocomp.rules.definition import UNBOUNDED, WEIGHT, Trace
from neurocomp.rules.plasticity import POST, PRE

_NO_MEMORY = 1e-3  # a time constant whose decay is zero


def rule_of_learner(learner: Any, learning_rate: Any, bounds: Any) -> Rule:
    """As if `weight += learning_rate * learner.step(on_grad=False)` followed every step."""
    require(
        isinstance(learning_rate, Real) and learning_rate,
        "attach: an STDPLearner needs learning_rate=, the factor by which its updates reach the "
        "weights: your optimiser's lr times the scale that you pass to step()",
    )
    try:
        low, high = map(float, UNBOUNDED if bounds is None else bounds)
    except (TypeError, ValueError):
        raise NeurocompError(f"attach: bounds is (lowest, highest), not {bounds!r}") from None
    x, y = Trace("x", "pre", _tau(learner.tau_pre)), Trace("y", "post", _tau(learner.tau_post))
    weights = learner.synapse.weight.detach()
    f_pre, f_post = (
        _as_expression(name, getattr(learner, name), weights, low, high)
        for name in ("f_pre", "f_post")
    )
    # Both traces already hold this step's spikes, so a pair in one step counts on both sides.
    dw = symbol("rate") * (f_post * (POST * x.after) - f_pre * (PRE * y.after))
    return Rule("STDPLearner", (x, y), {"rate": float(learning_rate)}, dw, (low, high))


def _tau(tau: float) -> float:
    """The learner decays by `1 - 1/tau`, and we by `exp(-1/tau)`."""
    require(tau >= 1, f"attach: an STDPLearner's time constants must be 1 or more, not {tau}")
    return -1 / math.log1p(-1 / float(tau)) if tau > 1 else _NO_MEMORY


def _as_expression(
    name: str, function: Callable[[Any], Any], weights: torch.Tensor, low: float, high: float
) -> Expr:
    """A straight line, perhaps clamped, found by trying the function on many weights."""

    def call(values: torch.Tensor) -> np.ndarray:
        return torch.as_tensor(function(values.clone())).expand(values.shape).double().cpu().numpy()

    magnitudes = np.geomspace(1e-4, 1e3, 2000)
    points = np.unique(np.clip([-magnitudes, magnitudes], low, high))
    points = np.unique(np.append(points, np.linspace(points[0], points[-1], 200)))
    try:
        values = call(torch.tensor(points[None], device=weights.device))[0]
        real = call(weights)
    except (RuntimeError, TypeError, ValueError, IndexError):
        values = real = np.full(points.shape, np.nan)

    expression = const(0.0)
    if np.isfinite(values).all():
        inside = np.flatnonzero((values.min() < values) & (values < values.max()))
        expression = const(float(values[0]))
        if len(inside) > 1:
            ends = inside[[0, -1]]
            slope = np.diff(values[ends])[0] / np.diff(points[ends])[0]
            nearest = inside[np.abs(points[inside]).argmin()]
            offset = round(values[nearest] - slope * points[nearest], 12)
            expression = float(f"{slope:.12g}") * WEIGHT + float(offset)
            for clamp, limit in ((maximum, values.min()), (minimum, values.max())):
                if (values == limit).sum() > 1:
                    expression = clamp(expression, float(limit))
    present = weights.double().cpu().numpy()
    held = (low <= present) & (present <= high)
    if not (
        np.allclose(evaluate(expression, {WEIGHT: points}), values, 1e-6, 1e-9)
        and np.allclose(evaluate(expression, {WEIGHT: present[held]}), real[held], 1e-5, 1e-6)
    ):
        raise UnsupportedError(
            f"attach: the STDPLearner's {name} must be a constant or a linear function of the "
            "weight, clamped or not"
        )
    return expression
