"""The fast back end: Numba kernels generated from the neuron and rule definitions."""

from neurocomp.backends.cpu.engine import execute

__all__ = ["execute"]
