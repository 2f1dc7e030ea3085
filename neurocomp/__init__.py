"""Compile spiking networks and their learning rules to neuromorphic fixed point."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neurocomp.errors import NeurocompError, NeurocompWarning

if TYPE_CHECKING:
    from neurocomp import data, expr, neurons, rules
    from neurocomp.adaptation import adapt, from_snntorch
    from neurocomp.compiler import compile
    from neurocomp.frontends.circuit import Circuit
    from neurocomp.frontends.nir.reader import read_nir
    from neurocomp.frontends.snntorch import attach
    from neurocomp.frontends.snntorch.learning import Learner, copy_weights
    from neurocomp.network import Network
    from neurocomp.placement import Cost, estimate
    from neurocomp.program import Program, load
    from neurocomp.results import Result
    from neurocomp.runner import Runner
    from neurocomp.runtime import run
    from neurocomp.validation import Report, Tolerances, search_bits, sweep, validate

__version__ = "0.1.0"

__all__ = [
    "Circuit",
    "Cost",
    "Learner",
    "Network",
    "NeurocompError",
    "NeurocompWarning",
    "Program",
    "Report",
    "Result",
    "Runner",
    "Tolerances",
    "adapt",
    "attach",
    "compile",
    "copy_weights",
    "data",
    "estimate",
    "expr",
    "from_snntorch",
    "load",
    "neurons",
    "read_nir",
    "rules",
    "run",
    "search_bits",
    "sweep",
    "validate",
]

# Loaded on first use: torch, Numba and h5py take seconds to import between them.
_HOMES = {
    "Circuit": "frontends.circuit",
    "Cost": "placement",
    "Learner": "frontends.snntorch.learning",
    "Network": "network",
    "Program": "program",
    "Report": "validation",
    "Result": "results",
    "Runner": "runner",
    "Tolerances": "validation",
    "adapt": "adaptation",
    "attach": "frontends.snntorch",
    "compile": "compiler",
    "copy_weights": "frontends.snntorch.learning",
    "estimate": "placement",
    "from_snntorch": "adaptation",
    "load": "program",
    "read_nir": "frontends.nir.reader",
    "run": "runtime",
    "search_bits": "validation",
    "sweep": "validation",
    "validate": "validation",
}


def __getattr__(name: str) -> Any:
    if name in ("data", "expr", "neurons", "rules"):
        return import_module(f"neurocomp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'neurocomp' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"neurocomp.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
