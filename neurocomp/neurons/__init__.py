"""Neuron models."""

from neurocomp.neurons.definition import Neuron, Parameter, State
from neurocomp.neurons.lif import RESETS, lif
from neurocomp.neurons.stock import stock_lif

__all__ = ["RESETS", "Neuron", "Parameter", "State", "lif", "stock_lif"]
