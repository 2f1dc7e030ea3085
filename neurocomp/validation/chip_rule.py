"""A connection's rule in both arithmetics, with what the chip's integers stand for."""

import numpy as np

from neurocomp.program import GeneratedRule, Program
from neurocomp.rules.engine import MAX_TRACE, EngineRule


class ChipRule:
    def __init__(self, program: Program, name: str) -> None:
        self.connection = program.connections[name]
        synapses = next(s for s in program.synapses if s.connection == name and s.rule)
        assert isinstance(synapses.rule, EngineRule | GeneratedRule) and self.connection.rule
        self.exact, self.integers = self.connection.rule, synapses.rule
        self.sources = program.network.readings(self.connection)
        self.formats = {key: program.sent_format(source) for key, source in self.sources.items()}
        self.slope = 2.0**synapses.exponent * float(program.weight_unit(synapses)[0])
        self.offset = float(program.weights(name, 0 * synapses.mantissas).flat[0])
        low, high = (end * self.slope + self.offset for end in self.integers.bounds)
        self.bounds = low, high
        self.spacing = self.integers.plasticity.spacing

    @property
    def trace_limits(self) -> dict[str, float]:
        if isinstance(rule := self.integers, GeneratedRule):
            symbols = (variable.symbol for variable in rule.plasticity.variables)
            return {s.name: s.range.magnitude * rule.steps[s.name] for s in symbols}
        return {t.stands_for: MAX_TRACE * t.step for t in rule.traces if t.tau}

    def held(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest mantissas, and the weights that they stand for."""
        steps = (np.clip(weights, *self.bounds) - self.offset) / self.slope / self.spacing
        mantissas = np.rint(steps).astype(int) * self.spacing
        return mantissas, mantissas * self.slope + self.offset
