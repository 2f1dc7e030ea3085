"""The integer representation, its verifier and the .ncp file."""

from neurocomp.program.parts import Approximation, InputFormat, Layer, Placement, Synapses
from neurocomp.program.program import Program, load, network_of

__all__ = [
    "Approximation",
    "InputFormat",
    "Layer",
    "Placement",
    "Program",
    "Synapses",
    "load",
    "network_of",
]
