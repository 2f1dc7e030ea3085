"""The snntorch importer: watch the model run, build a network, and prove the two alike."""

from neurocomp.frontends.snntorch.attachment import attach
from neurocomp.frontends.snntorch.importer import from_snntorch

__all__ = ["attach", "from_snntorch"]
