"""Inputs and labels: files, event recordings and spike encoders."""

from neurocomp.data.encoders import delta, latency, rate, regular, repeat
from neurocomp.data.events import from_events
from neurocomp.data.files import read_array, read_input, read_labels
from neurocomp.data.streams import Stream
from neurocomp.data.tiles import mosaic

__all__ = [
    "Stream",
    "delta",
    "from_events",
    "latency",
    "mosaic",
    "rate",
    "read_array",
    "read_input",
    "read_labels",
    "regular",
    "repeat",
]
