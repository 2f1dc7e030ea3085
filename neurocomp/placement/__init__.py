"""Neurons onto cores, and cores onto chips."""

from neurocomp.placement.placer import place

__all__ = ["place"]
