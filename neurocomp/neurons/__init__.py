"""Neuron models."""

from neurocomp.neurons.definition import WINNER, Neuron, Parameter, State
from neurocomp.neurons.library import alpha, delta, euler, lif, rectified, relay
from neurocomp.neurons.stock import stock_lif

__all__ = [
    "WINNER",
    "Neuron",
    "Parameter",
    "State",
    "alpha",
    "delta",
    "euler",
    "lif",
    "rectified",
    "relay",
    "stock_lif",
]
