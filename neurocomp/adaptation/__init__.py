"""Training under a chip's arithmetic, and importing the result or any other snntorch model."""

from neurocomp.adaptation.interface import adapt, from_snntorch

__all__ = ["adapt", "from_snntorch"]
