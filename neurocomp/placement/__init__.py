"""Neurons onto cores and cores onto chips, and what a run then costs."""

from neurocomp.placement.cost import Cost, estimate
from neurocomp.placement.placer import place

__all__ = ["Cost", "estimate", "place"]
