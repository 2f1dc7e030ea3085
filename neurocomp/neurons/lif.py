"""The leaky integrate-and-fire neuron, with the exact meaning of `snntorch.Leaky`."""

from neurocomp.expr import Range, select, symbol
from neurocomp.neurons.definition import Neuron, Parameter, State

RESETS = ("zero", "subtract")


def lif(reset: str, reset_delay: bool) -> Neuron:
    v, current = symbol("v"), symbol("input")
    beta, threshold = symbol("beta", Range(0.0, 1.0)), symbol("threshold")

    due = v > threshold  # snntorch resets on the stored voltage, not on the last spike
    if reset == "subtract":
        charged = beta * v + current - due * threshold
        drop = threshold
    else:
        charged = beta * select(due, 0, v) + current
        drop = charged
    spike = charged > threshold

    if reset_delay:
        membrane, voltage = charged, charged - spike * drop
    else:
        membrane = voltage = charged - (spike - due) * drop

    return Neuron(
        name="lif",
        options=(("reset", reset), ("reset_delay", reset_delay)),
        input=current,
        states=(State(v, membrane),),
        parameters=(Parameter(beta, "fraction"), Parameter(threshold, "voltage")),
        spike=spike,
        voltage=voltage,
        membrane=membrane,
    )
