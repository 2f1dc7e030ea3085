"""Timing: each Lava connection takes a step, where a snntorch layer takes none."""

from neurocomp.network import Network


def align(network: Network) -> dict[str, int]:
    """How many steps late each input and population runs.

    A connection that skips layers, and a bias, wait for the difference.
    """
    lags = {source.name: 0 for source in network.inputs}
    for population in network.populations:
        lags[population.name] = 1 + max(lags[c.source] for c in network.into(population.name))
    return lags
