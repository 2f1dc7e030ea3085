"""What is connected to what in a Lava network, seen through its virtual and hierarchical ports.

A process's ports are read through `members`: Lava's collections are their own iterators, so a loop
that ends early would make the next one, Lava's included, start in the middle.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from neurocomp.errors import UnsupportedError, require

Port: TypeAlias = Any
Process: TypeAlias = Any
_T = TypeVar("_T")


class Feed(NamedTuple):
    """One of the terms that a port sums."""

    origin: Port  # an output port, or the name of an input
    order: np.ndarray  # in the port's shape, the origin's value at each place

    @property
    def is_straight(self) -> bool:
        return np.array_equal(self.order.ravel(), np.arange(self.order.size))


def is_a(thing: object, kind: str) -> bool:
    """`isinstance` or `issubclass` for one of Lava's classes, by name."""
    bases = (thing if isinstance(thing, type) else type(thing)).__mro__
    return any(base.__name__ == kind and base.__module__.startswith("lava.") for base in bases)


def stock_kind(process: Process) -> str:
    """Such as "lif.LIF". A subclass has none, since its model may compute anything."""
    module = type(process).__module__
    if not module.startswith("lava.proc."):
        return ""
    return f"{module.removesuffix('.process').rpartition('.')[2]}.{type(process).__name__}"


def reachable(starts: Iterable[_T], neighbours: Callable[[_T], Iterable[_T]]) -> list[_T]:
    found = list(starts)
    seen = set(found)
    for node in found:
        new = [other for other in dict.fromkeys(neighbours(node)) if other not in seen]
        found += new
        seen.update(new)
    return found


def _numbers(port: Port) -> np.ndarray:
    return np.arange(port.size).reshape(port.shape)


class Ports:
    def __init__(self, inputs: Mapping[str, Port], is_carried: Callable[[Process], bool]) -> None:
        """An input takes the place of a port that sends, or of what drives a port from outside."""
        self._replaced: dict[Port, Feed] = {}
        self._added: dict[Port, Feed] = {}
        self.data: dict[str, Any] = {}  # by input, what its source would have played
        found = {name: self.feeds(port) for name, port in inputs.items() if is_a(port, "InPort")}
        for name, port in inputs.items():
            outside = [f for f in found.get(name, ()) if not is_carried(f.origin.process)]
            require(
                len(outside) <= 1,
                f"{name}: several sources feed its port. Pass the s_out of the one to replace.",
            )
            if name in found and not outside:
                sender, places, order = port, self._added, _numbers(port)
            else:
                sender, seen = outside[0] if outside else (port, _numbers(port))
                places, order = self._replaced, np.argsort(seen.ravel()).reshape(sender.shape)
            require(sender not in places, f"{name}: is the same signal as another input")
            places[sender] = Feed(name, order)
            if stock_kind(sender.process) == "source.RingBuffer":
                self.data[name] = sender.process.data.init

    def feeds(self, port: Port) -> list[Feed]:
        if port in self._replaced:
            return [self._replaced[port]]
        if is_a(port, "OutPort") and not port.in_connections:
            return [Feed(port, _numbers(port))]
        if is_a(port, "ConcatPort"):
            raise UnsupportedError(f"{port.process.name}: Lava itself cannot run concat_with")
        found = [feed for before in port.in_connections for feed in self.feeds(before)]
        if is_a(port, "TransposePort"):
            return [Feed(origin, order.transpose(port.axes)) for origin, order in found]
        found += [self._added[port]] if port in self._added else []
        return [Feed(origin, order.reshape(port.shape)) for origin, order in found]

    def senders(self, ports: Iterable[Port]) -> list[Process]:
        origins = (feed.origin for port in ports for feed in self.feeds(port))
        return [origin.process for origin in origins if not isinstance(origin, str)]

    def upstream(self, processes: Iterable[Process]) -> list[Process]:
        """These, and all that can change what they do."""

        def causes(process: Process) -> Iterator[Process]:
            yield from self.senders(process.in_ports.members)
            holders = (
                ref.process for port in process.var_ports.members for ref in port.get_src_ports()
            )
            yield from (holder for holder in holders if not is_recorder(holder))

        return reachable(dict.fromkeys(processes), causes)

    def connected(self, ports: Iterable[Port]) -> list[Process]:
        """In the order in which they were made, without those that only hold others."""

        def is_own(port: Port) -> bool:
            return port not in self._replaced and not is_a(port, "AbstractVirtualPort")

        def neighbours(port: Port) -> list[Port]:
            if not is_own(port):
                return port.out_connections + port.in_connections * (port not in self._replaced)
            p = port.process
            own = (
                *p.in_ports.members,
                *p.out_ports.members,
                *p.ref_ports.members,
                *p.var_ports.members,
            )
            return [*port.in_connections, *port.out_connections, *own]

        processes = {port.process for port in reachable(ports, neighbours) if is_own(port)}
        return sorted((p for p in processes if not _is_wrapper(p)), key=lambda p: p.id)


def is_recorder(process: Process) -> bool:
    kinds = "sink.RingBuffer", "sink.Read", "monitor.Monitor", "extractor.Extractor"
    return stock_kind(process) in kinds


def _is_wrapper(process: Process) -> bool:
    passes_on = any(port.out_connections for port in process.in_ports.members)
    return passes_on or any(port.in_connections for port in process.out_ports.members)
