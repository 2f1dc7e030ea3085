"""The compiler, from a float `Network` to an integer `Program`."""

from neurocomp.compiler.passes import compile

__all__ = ["compile"]
