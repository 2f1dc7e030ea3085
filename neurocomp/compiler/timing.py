"""Timing: each Lava connection takes a step, where a snntorch layer takes none."""

from collections.abc import Mapping

from neurocomp.network import Network


def align(network: Network) -> dict[str, int]:
    """How many steps late each input and population runs."""
    lags = {source.name: 0 for source in network.inputs}
    for population in network.populations:
        lags[population.name] = 1 + max(lags[c.source] for c in network.into(population.name))
    return lags


def delay(lags: Mapping[str, int], target: str, source: str | None = None) -> int:
    """The extra steps that a connection waits to arrive in step; without a source, a bias."""
    return lags[target] - 1 - (0 if source is None else lags[source])
