"""`nc.from_lava`: a network of Lava's own processes as a program. It never imports Lava."""

from neurocomp.lava_import.importer import from_lava

__all__ = ["from_lava"]
