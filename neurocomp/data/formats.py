"""The binary formats of data sets: MNIST's idx, N-MNIST's bin, and NIR's recorded activity."""

import gzip
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from neurocomp.data.events import sparse_stream, steps_at
from neurocomp.data.streams import Values
from neurocomp.errors import require
from neurocomp.storage import require_unpackable

NMNIST_SENSOR = (2, 34, 34)

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
# In a recording longer than 23 bits of time, an event in this row says that the clock has wrapped.
_WRAP_ROW, _WRAP_TIME = 240, 2**13


def read_idx(path: Path) -> np.ndarray:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        magic = file.read(4)
        require(
            len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _IDX_TYPES, "has no idx header"
        )
        shape = np.frombuffer(file.read(4 * magic[3]), ">u4").tolist()
        dtype = np.dtype(_IDX_TYPES[magic[2]])
        size = math.prod(shape) * dtype.itemsize
        require_unpackable(size, path)
        data = file.read(size + 1)
    require(len(data) == size, f"declares {size:,} bytes of data, but does not hold just that many")
    return np.frombuffer(data, dtype).reshape(shape)


def read_nmnist(path: Path) -> np.ndarray:
    """Five bytes an event: x, y, and a polarity bit before 23 bits of microseconds."""
    data = np.fromfile(path, np.uint8)
    require(data.size % 5 == 0, f"has {data.size:,} bytes, which is not five for each event")
    x, y, high, middle, low = data.reshape(-1, 5).T.astype(np.int64)
    time = ((high & 127) << 16 | middle << 8 | low) + _WRAP_TIME * np.cumsum(y == _WRAP_ROW)
    events: np.ndarray = np.rec.fromarrays(
        [x, y, time, high >> 7], [(key, np.int64) for key in "xytp"]
    )
    return events[y != _WRAP_ROW]


def read_activity(path: Path) -> dict[str, Any]:
    """Each observable by its node's name, or as node.observable where a node has several."""
    import nir

    from neurocomp.data.hdf5 import check_container

    def observables(graph: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for name, node in graph.nodes.items():
            if isinstance(node, nir.NIRGraphData):
                yield from observables(node, f"{prefix}{name}.")
                continue
            for key, value in node.observables.items():
                is_main = len(node.observables) == 1 or key == "spikes"
                yield prefix + name + ("" if is_main else f".{key}"), value

    check_container(path)
    found = dict(observables(nir.read_data(path), ""))
    for name, activity in found.items():
        require(_is_whole(activity), f"{name}: its arrays, sizes or times are not those of NIR")
    return found


def _is_whole(activity: Any) -> bool:
    """nir checks little of what it reads."""
    is_gridded = hasattr(activity, "dt")
    keys = ("data",) if is_gridded else ("idx", "time", "value")
    arrays = [np.asarray(getattr(activity, key)) for key in keys if hasattr(activity, key)]
    return (
        all(a.dtype.kind in "biuf" and a.size and a.shape == arrays[0].shape for a in arrays)
        and arrays[0].ndim == 2 + is_gridded
        and 0 < (activity.dt if is_gridded else activity.t_max) < math.inf
        and (is_gridded or (0 < activity.n_neurons < 2**31 and not (activity.idx % 1).any()))
    )


def activity_as_input(activity: Any, window: float | None, steps: int | None) -> Values:
    """One of `read_activity`'s observables. Its steps start at time zero."""
    if hasattr(activity, "dt"):
        require(
            window is None or math.isclose(window, activity.dt),
            f"is recorded in steps of {activity.dt:g}, not {window}",
        )
        length = activity.data.shape[1]
        require(steps in (None, length), f"is recorded in {length} steps, not {steps}")
        gridded: np.ndarray = activity.data.swapaxes(0, 1)
        return gridded
    whole = -int(steps_at(np.array(-activity.t_max), window))  # rounded up
    values = getattr(activity, "value", [None] * len(activity.idx))
    samples = []
    for where, times, amounts in zip(activity.idx, activity.time, values, strict=True):
        real = where != -1  # the rest is padding
        require(
            ((where[real] >= 0) & (where[real] < activity.n_neurons) & (times[real] >= 0)).all(),
            f"has an event before time zero, or outside its {activity.n_neurons} neurons",
        )
        when = steps_at(times[real], window)
        whole = max(whole, int(when.max(initial=0)) + 1)
        amounts = None if amounts is None else amounts[real]
        samples.append((when, where[real].astype(np.int64), amounts, steps or whole))
    return sparse_stream(samples, steps or whole, (activity.n_neurons,))
