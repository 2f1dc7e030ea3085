"""The float representation, and its verifier."""

from neurocomp.network.network import Network
from neurocomp.network.parts import (
    MAX_DELAY,
    Connection,
    Input,
    Learned,
    Output,
    Population,
    Scales,
    Sent,
    Source,
    require_array,
    unused_name,
)

__all__ = [
    "MAX_DELAY",
    "Connection",
    "Input",
    "Learned",
    "Network",
    "Output",
    "Population",
    "Scales",
    "Sent",
    "Source",
    "require_array",
    "unused_name",
]
