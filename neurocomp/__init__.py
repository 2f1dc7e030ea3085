"""Compile spiking networks and their learning rules to neuromorphic fixed point."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neurocomp.errors import NeurocompError, NeurocompWarning

if TYPE_CHECKING:
    from neurocomp import data, experiments, expr, measures, neurons, rules, stimuli
    from neurocomp.adaptation import adapt, from_snntorch
    from neurocomp.backends.lava.shim import import_lava
    from neurocomp.compiler import compile
    from neurocomp.cost import Cost, estimate
    from neurocomp.frontends.circuit import Circuit
    from neurocomp.frontends.nir.reader import read_nir
    from neurocomp.frontends.snntorch import attach
    from neurocomp.frontends.snntorch.learning import Learner, copy_weights
    from neurocomp.lava_import import from_lava
    from neurocomp.network import Network
    from neurocomp.profile import Profile, load_profile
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
    "Profile",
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
    "experiments",
    "expr",
    "from_lava",
    "from_snntorch",
    "import_lava",
    "load",
    "load_profile",
    "measures",
    "neurons",
    "read_nir",
    "rules",
    "run",
    "search_bits",
    "stimuli",
    "sweep",
    "validate",
]

# Loaded on first use: torch, Numba and h5py take seconds to import between them.
_HOMES = {
    "Circuit": "frontends.circuit",
    "Cost": "cost",
    "Learner": "frontends.snntorch.learning",
    "Network": "network",
    "Profile": "profile",
    "Program": "program",
    "Report": "validation",
    "Result": "results",
    "Runner": "runner",
    "Tolerances": "validation",
    "adapt": "adaptation",
    "attach": "frontends.snntorch",
    "compile": "compiler",
    "copy_weights": "frontends.snntorch.learning",
    "estimate": "cost",
    "from_lava": "lava_import",
    "from_snntorch": "adaptation",
    "import_lava": "backends.lava.shim",
    "load": "program",
    "load_profile": "profile",
    "read_nir": "frontends.nir.reader",
    "run": "runtime",
    "search_bits": "validation",
    "sweep": "validation",
    "validate": "validation",
}


def __getattr__(name: str) -> Any:
    if name in ("data", "experiments", "expr", "measures", "neurons", "rules", "stimuli"):
        return import_module(f"neurocomp.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'neurocomp' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"neurocomp.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
