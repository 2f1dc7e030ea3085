"""A program against the float network that it came from."""

from neurocomp.validation.interface import validate
from neurocomp.validation.report import Report
from neurocomp.validation.search import search_bits
from neurocomp.validation.sweeps import sweep
from neurocomp.validation.tolerances import Tolerances

__all__ = ["Report", "Tolerances", "search_bits", "sweep", "validate"]
