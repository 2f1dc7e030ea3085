"""A program against the float network that it came from."""

from neurocomp.validation.compare import validate
from neurocomp.validation.verdict import Report, Tolerances

__all__ = ["Report", "Tolerances", "validate"]
