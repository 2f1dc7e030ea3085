"""The values that a program's weights can take."""

from dataclasses import replace

import numpy as np

from neurocomp import fixed
from neurocomp.network import Connection, Network, Scales
from neurocomp.program import Program

# Training drives weights to where rounding is worst, which alone can make their error 1.7 times
# that on a new grid.
_TOLERATED = 2.0
_NEGLIGIBLE = 0.005  # of the weights' own size


def _norm(values: np.ndarray) -> float:
    return float(np.linalg.norm(values.ravel()))


class Grid:
    """Training settles on one grid, and would lose that if all weights were rounded anew."""

    def __init__(self, program: Program) -> None:
        formats = program.formats | {x.name: x.payload for x in program.layers if x.payload}
        self.scales = Scales(
            program.profile.fingerprint,
            {layer.name: layer.unit for layer in program.layers},
            {name: (f.step, f.low, f.high) for name, f in formats.items() if f.graded},
        )
        self._stock = [layer.name for layer in program.layers if layer.stock]
        # By connection: the step for each port, and the most steps that a weight can be.
        self._steps: dict[str, tuple[np.ndarray, float]] = {}
        for c in (c for c in program.network.connections if not c.rule):
            parts = [s for s in program.synapses if s.connection == c.name and not s.plane]
            coarse, fine = parts[0], parts[-1]
            bits = program.profile.of(c.target).synapse.weight_bits
            step = fixed.weight_grid(fine.sign_mode, bits)[0] * 2.0**fine.exponent
            largest = fixed.weight_grid(coarse.sign_mode, bits)[1] * 2.0**coarse.exponent
            self._steps[c.name] = step * program.weight_unit(fine), largest / step

    def _weights(self, connection: Connection) -> np.ndarray:
        by_port, most = self._steps[connection.name]
        step = connection.wiring.per_weight(connection.weights, by_port)
        return np.float32(step) * np.clip(np.rint(connection.weights / step), -most, most).astype(
            np.float32
        )

    def _error(self, connection: Connection) -> float:
        return _norm(self._weights(connection) - connection.weights)

    def rounded(self, network: Network) -> Network:
        """With the weights that the chip gets, and the scales that give just those again."""
        weights = {c.name: self._weights(c) for c in network.connections if not c.rule}
        return replace(network.with_weights(weights), scales=self.scales)

    def still_serves(self, network: Network, fresh: "Grid") -> bool:
        """`fresh` is the one that the compiler would choose now."""
        if (self._steps.keys(), self._stock) != (fresh._steps.keys(), fresh._stock):
            return False
        # A stock layer has one threshold, so its units must follow the model's thresholds.
        ratios = (self.scales.units[name] / fresh.scales.units[name] for name in self._stock)
        return all(np.allclose(ratio, ratio[0]) for ratio in ratios) and all(
            self._error(c) <= max(_TOLERATED * fresh._error(c), _NEGLIGIBLE * _norm(c.weights))
            for c in network.connections
            if not c.rule
        )
