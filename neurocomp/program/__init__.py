"""The integer representation, its verifier and the .ncp file."""

from neurocomp.program.parts import (
    Approximation,
    GeneratedRule,
    InputFormat,
    Layer,
    Placement,
    Synapses,
)
from neurocomp.program.program import Program, load, network_of, period_of

__all__ = [
    "Approximation",
    "GeneratedRule",
    "InputFormat",
    "Layer",
    "Placement",
    "Program",
    "Synapses",
    "load",
    "network_of",
    "period_of",
]
