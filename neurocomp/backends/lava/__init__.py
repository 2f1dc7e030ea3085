"""The reference back end: the program as real Lava processes, in a supervised child process."""

from neurocomp.backends.lava.backend import execute

__all__ = ["execute"]
