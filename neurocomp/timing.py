"""Timing: each Lava connection takes a step, where a snntorch layer takes none."""

from dataclasses import dataclass, replace
from itertools import count

from neurocomp.network import Connection, Network, Source


@dataclass(frozen=True)
class Timing:
    """A population computes the model's step t in the chip's step `lag + period * t`."""

    lags: dict[str, int]
    period: int

    def wait(self, connection: Connection) -> int:
        """The steps that a connection adds to its own one, to arrive on time."""
        due = self.lags[connection.target] + self.period * connection.delay
        return due - 1 - self.lags[connection.source]

    def rule_lag(self, network: Network, connection: Connection) -> int:
        """That of its target, unless a third factor comes later."""
        read = network.readings(connection).values()
        ready = (self.lags[s.name] - self.period * s.delay for s in read)
        return max([self.lags[connection.target], *ready])

    def readings(self, network: Network, connection: Connection) -> dict[str, Source]:
        """The source of each signal that a rule reads, with its delay in the chip's steps."""
        lag = self.rule_lag(network, connection)
        return {
            key: replace(s, delay=lag - self.lags[s.name] + self.period * s.delay)
            for key, s in network.readings(connection).items()
        }

    def bias_wait(self, population: str) -> int:
        return self.lags[population] - 1


def align(network: Network) -> Timing:
    """The shortest period, and then the smallest lags, at which no connection arrives late.

    A loop through n populations takes the chip n steps. If the model goes round it in fewer, each
    of the model's steps must become several of the chip's.
    """
    for period in count(1):
        lags = {i.name: 0 for i in network.inputs} | {p.name: 1 for p in network.populations}
        timing = Timing(lags, period)
        for _ in range(len(network.populations) + 1):
            for connection in network.connections:
                lags[connection.target] -= min(timing.wait(connection), 0)
            if all(timing.wait(connection) >= 0 for connection in network.connections):
                return timing
    raise AssertionError
