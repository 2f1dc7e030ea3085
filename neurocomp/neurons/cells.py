"""The neurons that ship for building networks directly. Times are in steps."""

from typing import Any

from neurocomp.errors import require, unknown
from neurocomp.expr import Expr, clip, exp, maximum, minimum, select
from neurocomp.neurons.language import Cell, Soma, define
from neurocomp.neurons.library import lif, relay

_RESETS = ("zero", "subtract", "none")


def leaky(
    beta: Any = 0.9,
    threshold: Any = 1.0,
    reset: str = "zero",
    alpha: Any = None,
    inhibition: bool = False,
) -> Cell:
    """snntorch's `Leaky`, or with `alpha` its `Synaptic`, resetting in the step of the spike."""
    if reset not in _RESETS:
        raise unknown("reset", reset, _RESETS)
    neuron = lif(reset, reset == "none", synaptic=alpha is not None, inhibition=inhibition)
    return Cell(neuron, {"alpha": alpha, "beta": beta, "threshold": threshold})


def linear() -> Cell:
    """Sends on the sum of its input as a graded value."""
    return Cell(relay(), {})


@define
def saturating(n: Soma, low: float = 0.0, high: float = 1.0) -> None:
    """Sends on the sum of its input, clipped."""
    n.membrane = clip(n.input, low, high)


@define
def rate(n: Soma, beta: Any = 0.0) -> None:
    """Low-passes its input, and sends the positive part as a graded value."""
    v = n.state("v")
    n.membrane = maximum(n.update(v, beta * v + (1 - beta) * n.input), 0)


def _inverse(name: str, value: Any) -> Any:
    require(isinstance(value, Expr) or value > 0, f"{name} must be above zero, not {value}")
    return 1 / value


def _after_pause(n: Soma, fires: Expr, steps: Any) -> tuple[Expr, Expr]:
    """The spike, and whether the neuron is held at rest by this one or an earlier."""
    if not isinstance(steps, Expr) and not steps:
        return fires, fires
    pause = n.state("pause")
    spike = fires & (pause < 0.5)
    n.update(pause, select(spike, steps, maximum(pause - 1, 0)))
    return spike, spike | (pause > 0.5)


@define
def refractory(
    n: Soma, beta: Any = 0.9, threshold: Any = 1.0, steps: Any = 2, noise: Any = 0.0
) -> Expr:
    """Rests for `steps` after a spike. `noise` is the deviation of what each step adds."""
    v = n.state("v")
    n.membrane = charged = beta * v + n.input + noise * n.normal()
    spike, rests = _after_pause(n, charged > threshold, steps)
    n.update(v, select(rests, 0, charged))
    return spike


@define
def adaptive(
    n: Soma,
    beta: Any = 0.9,
    threshold: Any = 1.0,
    jump: Any = 0.05,
    tau: Any = 1e4,
    limit: float = 100.0,
    slow: bool = True,
) -> Expr:
    """Each spike raises the threshold by `jump`, up to `limit`, and that fades with `tau`."""
    v, theta = n.state("v"), n.state("theta", limits=(0, limit), slow=slow)
    n.membrane = charged = beta * v + n.input
    spike = charged > threshold + theta
    n.update(v, select(spike, 0, charged))
    n.update(theta, exp(-_inverse("tau", tau)) * theta + jump * spike)
    return spike


@define
def escape(
    n: Soma, beta: Any = 0.9, threshold: Any = 1.0, width: Any = 0.2, steps: Any = 0
) -> Expr:
    """Fires with probability `exp((v - threshold) / width)`, and then rests for `steps`."""
    v = n.state("v")
    n.membrane = charged = beta * v + n.input
    chance = exp(minimum((charged - threshold) * _inverse("width", width), 0))
    spike, rests = _after_pause(n, n.uniform() < chance, steps)
    n.update(v, select(rests, 0, charged))
    return spike
