"""Learning rules."""

from neurocomp.rules.definition import Rule
from neurocomp.rules.library import stdp

__all__ = ["Rule", "stdp"]
