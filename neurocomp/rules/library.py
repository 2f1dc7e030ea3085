"""The rules that ship with neurocomp."""

from neurocomp.errors import NeurocompError, require
from neurocomp.expr import symbol
from neurocomp.rules.definition import POST, PRE, Rule, Trace


def stdp(
    a_plus: float = 0.01,
    a_minus: float = 0.012,
    tau_plus: float = 20.0,
    tau_minus: float = 20.0,
    bounds: tuple[float, float] = (0.0, 1.0),
) -> Rule:
    """Additive all-to-all pair STDP, with time constants in steps.

    A presynaptic spike in the postsynaptic spike's own step counts as its cause. `a_minus` is
    the size of depression; make both amplitudes negative for the anti-Hebbian rule.
    """
    try:
        low, high = map(float, bounds)
        amplitudes = {"a_plus": float(a_plus), "a_minus": float(a_minus)}
        x, y = Trace("x", "pre", float(tau_plus)), Trace("y", "post", float(tau_minus))
    except (TypeError, ValueError) as error:
        raise NeurocompError(f"stdp takes numbers, and bounds as a pair of them: {error}") from None
    require(any(amplitudes.values()), "stdp: a_plus and a_minus are both zero, so nothing learns")
    dw = symbol("a_plus") * POST * x.after_spike - symbol("a_minus") * PRE * y.before_spike
    return Rule("stdp", (x, y), amplitudes, dw, (low, high))
