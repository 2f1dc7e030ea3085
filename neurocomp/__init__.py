"""Compile spiking networks and their learning rules to neuromorphic fixed point."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neurocomp.errors import NeurocompError, NeurocompWarning

if TYPE_CHECKING:
    from neurocomp import data, rules
    from neurocomp.adaptation import adapt, from_snntorch
    from neurocomp.compiler import compile
    from neurocomp.frontends.nir.reader import read_nir
    from neurocomp.frontends.snntorch import attach
    from neurocomp.network import Network
    from neurocomp.placement import Cost, estimate
    from neurocomp.program import Program, load
    from neurocomp.runtime import Result, run
    from neurocomp.validation import Report, Tolerances, validate

__version__ = "0.1.0"

__all__ = [
    "Cost",
    "Network",
    "NeurocompError",
    "NeurocompWarning",
    "Program",
    "Report",
    "Result",
    "Tolerances",
    "adapt",
    "attach",
    "compile",
    "data",
    "estimate",
    "from_snntorch",
    "load",
    "read_nir",
    "rules",
    "run",
    "validate",
]

# Loaded on first use: torch, Numba and h5py take seconds to import between them.
_HOMES = {
    "Cost": "placement",
    "Network": "network",
    "Program": "program",
    "Report": "validation",
    "Result": "runtime",
    "Tolerances": "validation",
    "adapt": "adaptation",
    "attach": "frontends.snntorch",
    "compile": "compiler",
    "estimate": "placement",
    "from_snntorch": "adaptation",
    "load": "program",
    "read_nir": "frontends.nir.reader",
    "run": "runtime",
    "validate": "validation",
}


def __getattr__(name: str) -> Any:
    if name in ("data", "rules"):
        return import_module(f"neurocomp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'neurocomp' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"neurocomp.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
