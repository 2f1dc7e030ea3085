"""The snntorch importer: watch the model run, build a network, and prove the two alike."""

from neurocomp.frontends.snntorch.attachment import attach
from neurocomp.frontends.snntorch.importer import import_model

__all__ = ["attach", "import_model"]
