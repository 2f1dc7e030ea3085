"""Float neurons, with the exact meaning that snntorch or NIR gives them."""

from neurocomp.expr import Expr, Range, const, maximum, select, symbol
from neurocomp.neurons.definition import WINNER, Neuron, Parameter, State

_V, _INPUT = symbol("v"), symbol("input")
_THRESHOLD = Parameter(symbol("threshold"), "voltage")
_ALPHA = Parameter(symbol("alpha", Range(0.0, 1.0)), "fraction")
_BETA = Parameter(symbol("beta", Range(0.0, 1.0)), "fraction")
# For neurons that do not clamp their decay.
_ANY_BETA = Parameter(symbol("beta", Range(-4.0, 4.0)), "fraction")


def lif(
    reset: str,
    reset_delay: bool,
    *,
    synaptic: bool = False,
    holds: bool = False,
    any_beta: bool = False,
    inhibition: bool = False,
) -> Neuron:
    """snntorch's `Leaky`, and with these options its `Synaptic`, `Lapicque` and R classes.

    `reset` is "subtract", "zero" or "none". One that `holds` drops a step's input along with the
    voltage.
    """
    beta, threshold = _ANY_BETA if any_beta else _BETA, _THRESHOLD.symbol
    current, currents = _filtered(synaptic)
    due = threshold < _V  # snntorch resets on the stored voltage, not on the last spike
    charged = beta.symbol * _V + current
    drop = const(0)
    if reset == "subtract":
        charged, drop = charged - due * threshold, threshold
    elif reset == "zero" and holds:
        charged = drop = select(due, 0, charged)
    elif reset == "zero":
        charged = drop = beta.symbol * select(due, 0, _V) + current
    spike, contest = _firing(charged, inhibition)

    if reset_delay:
        membrane, voltage = charged, charged - (charged > threshold) * drop
    else:
        membrane = voltage = charged - (spike - due) * drop

    extras = _flags(synaptic=synaptic, holds=holds, any_beta=any_beta, inhibition=inhibition)
    return Neuron(
        name="lif",
        options=(("reset", reset), ("reset_delay", reset_delay), *extras),
        input=_INPUT,
        states=(*currents, State(_V, membrane)),
        parameters=(*[_ALPHA] * synaptic, beta, _THRESHOLD),
        spike=spike,
        voltage=voltage,
        membrane=membrane,
        contest=contest,
    )


def euler(reset: str | None, *, synaptic: bool = False, rests: bool = False) -> Neuron:
    """NIR's neurons, which reset in the step that they fire, and only then.

    `reset` is "value" or "subtract", or None for one that never fires. One that `rests` adds a
    constant to its voltage, past the synaptic current.
    """
    rest, target = (Parameter(symbol(name), "voltage") for name in ("rest", "v_reset"))
    current, currents = _filtered(synaptic)
    voltage = _BETA.symbol * _V + current + (rest.symbol if rests else 0)
    parameters, spike = [*[_ALPHA] * synaptic, _BETA, *[rest] * rests], const(0)
    if reset:
        spike = voltage > _THRESHOLD.symbol
        after = target.symbol if reset == "value" else voltage - _THRESHOLD.symbol
        voltage = select(spike, after, voltage)
        parameters += [_THRESHOLD, *[target] * (reset == "value")]
    return Neuron(
        name="euler" if reset else "integrator",
        options=(*([("reset", reset)] if reset else []), *_flags(synaptic=synaptic, rests=rests)),
        input=_INPUT,
        states=(*currents, State(_V, voltage)),
        parameters=tuple(parameters),
        spike=spike,
        voltage=voltage,
        membrane=voltage,
    )


def alpha(reset: str, inhibition: bool = False) -> Neuron:
    """snntorch's `Alpha`: the voltage is the difference of two decaying currents."""
    excitatory, inhibitory = symbol("syn_exc"), symbol("syn_inh")
    gain, threshold = Parameter(symbol("gain", Range(0.0, 1024.0)), "gain"), _THRESHOLD.symbol
    due = threshold < _V
    p, q = _ALPHA.symbol * excitatory + _INPUT, _BETA.symbol * inhibitory - _INPUT
    membrane = voltage = gain.symbol * (p + q)
    if reset == "zero":
        p, q, membrane = (select(due, 0, value) for value in (p, q, membrane))
        voltage = select(membrane > threshold, 0, membrane)
    elif reset == "subtract":
        p, q = p - due * threshold, select(due, 0, q)
        membrane = voltage = membrane + due * inhibitory
    spike, contest = _firing(membrane, inhibition)
    return Neuron(
        name="alpha",
        options=(("reset", reset), *_flags(inhibition=inhibition)),
        input=_INPUT,
        states=(State(excitatory, p), State(inhibitory, q), State(_V, membrane)),
        parameters=(_ALPHA, _BETA, gain, _THRESHOLD),
        spike=spike,
        voltage=voltage,
        membrane=membrane,
        contest=contest,
    )


def rectified() -> Neuron:
    """snntorch's `LeakyParallel`: a voltage that stays above zero, and no reset."""
    v = maximum(_ANY_BETA.symbol * _V + _INPUT, 0)
    return _without_reset("rectified", v, v > _THRESHOLD.symbol)


def delta() -> Neuron:
    """snntorch's `DeltaLeaky`: fires on a large change of its voltage."""
    v = _ANY_BETA.symbol * _V + _INPUT
    return _without_reset("delta", v, abs(v - _V) > _THRESHOLD.symbol)


def relay() -> Neuron:
    """No memory and no spikes: holds a sum that is read out or passed on."""
    return Neuron("relay", _INPUT, (State(_V, _INPUT),), (), const(0), _INPUT, _INPUT)


def _without_reset(name: str, v: Expr, spike: Expr) -> Neuron:
    return Neuron(name, _INPUT, (State(_V, v),), (_ANY_BETA, _THRESHOLD), spike, v, v)


def _filtered(synaptic: bool) -> tuple[Expr, list[State]]:
    """What reaches the voltage, and the state that this takes."""
    if not synaptic:
        return _INPUT, []
    u = symbol("u")
    current = _ALPHA.symbol * u + _INPUT
    return current, [State(u, current)]


def _firing(voltage: Expr, inhibition: bool) -> tuple[Expr, Expr | None]:
    crosses = voltage > _THRESHOLD.symbol
    return (crosses * WINNER, voltage - _THRESHOLD.symbol) if inhibition else (crosses, None)


def _flags(**flags: bool) -> list[tuple[str, str | bool]]:
    return [(name, True) for name, is_set in flags.items() if is_set]
