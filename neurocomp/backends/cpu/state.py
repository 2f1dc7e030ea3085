"""The mutable state of a stage, and the call of its kernel."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from neurocomp.backends.cpu.cache import load_kernel
from neurocomp.backends.cpu.generate import kernel_source
from neurocomp.backends.cpu.plan import Link, Stage, aligned_zeros, padded
from neurocomp.backends.cpu.simd import WORD
from neurocomp.backends.cpu.spikes import LIST_SLACK
from neurocomp.rules.engine import RandomStreams


def _index_list(size: int) -> np.ndarray:
    # Unsigned, so that Numba leaves out its test for a negative index.
    return np.empty(size + LIST_SLACK, np.uint32)


class Learner:
    """What a plastic link carries from one sample to the next: weights and random streams."""

    def __init__(self, link: Link, seed: int | None) -> None:
        assert link.plasticity
        self.rule = link.plasticity
        self.weights = link.plastic()
        self.constants = np.array([*self.rule.parameters.values(), *self.rule.bounds], np.float64)
        self._streams = None if seed is None else RandomStreams(seed)

    def randoms(self, steps: int, samples: int) -> np.ndarray:
        if self._streams is None:
            return np.empty((0, 0, 0))
        return self._streams.draw(samples * steps).reshape(samples, steps, -1)


class StageState:
    """The fast state of one stage for a block of samples, each starting from rest."""

    def __init__(
        self, stage: Stage, samples: int, probes: tuple[str, ...], learners: Mapping[Link, Learner]
    ) -> None:
        self.stage, self.probes, self.learners = stage, probes, learners
        width, dtype = stage.width, stage.dtype
        n_states = len(stage.population.neuron.states)
        self._arguments = (
            aligned_zeros((samples, width), dtype),
            aligned_zeros((samples, n_states, width), dtype),
            stage.parameters,
            aligned_zeros((width,), dtype),
            _index_list(width),
            *aligned_zeros((2, width), dtype),
        )
        self._in_flight: dict[Link, np.ndarray] = {}
        self._learning = {
            link: self._learning_state(link, samples) for link in stage.links if link in learners
        }

    def _learning_state(self, link: Link, samples: int) -> tuple[np.ndarray, ...]:
        sides = [trace.side for trace in self.learners[link].rule.traces]
        sources, dtype = padded(link.weights.shape[1]), self.stage.dtype
        return (
            aligned_zeros((samples, sides.count("pre"), sources), dtype),
            aligned_zeros((samples, sides.count("post"), self.stage.width), dtype),
            aligned_zeros((sources,), dtype),
            np.empty(sources // WORD, np.uint64),
        )

    def _delayed(self, link: Link, values: np.ndarray) -> np.ndarray:
        if not link.delay:
            return values
        if link not in self._in_flight:
            self._in_flight[link] = np.zeros((link.delay, *values.shape[1:]), values.dtype)
        queue = np.concatenate([self._in_flight[link], values])
        self._in_flight[link] = queue[len(values) :]
        return queue[: len(values)]

    def advance(
        self, sources: Mapping[str | None, np.ndarray], is_start: bool, overflows: Counter[str]
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Run the steps that `sources` hold, and return the spike bits and the probes.

        A source is spike bits, or dense values: possibly for fewer steps, with silence after
        them, and with a stride of zero where they do not change.
        """
        stage = self.stage
        steps, samples = sources[None].shape[:2]
        events = [link for link in stage.links if sources[link.source].dtype == np.uint64]
        dense = [link for link in stage.links if link not in events]
        currents = np.zeros((steps if dense else 0, samples, stage.width), stage.dtype)
        for link in dense:
            values, current = sources[link.source], np.zeros_like(currents)
            if len(values):
                current[: len(values)] = link.project(values if values.strides[0] else values[:1])
            currents += self._delayed(link, current)

        arguments: list[Any] = []
        for link in events:
            learner = self.learners.get(link)
            arguments += [self._delayed(link, sources[link.source])]
            arguments += learner.weights if learner else link.static
            arguments += [_index_list(link.weights.shape[1])]
            if learner:
                arguments += [learner.constants, learner.randoms(steps, samples)]
                arguments += self._learning[link]

        rules = tuple(link.plasticity if link in self.learners else None for link in events)
        kind = rules, bool(dense), self.probes
        if kind not in stage.kernels:
            stage.kernels[kind] = load_kernel(kernel_source(stage.population.neuron, *kind))

        spikes = np.empty((steps, samples, stage.width // WORD), np.uint64)
        probes = np.empty((len(self.probes), steps, samples, stage.width), stage.dtype)
        counts = np.zeros(1 + len(events), np.int64)
        stage.kernels[kind](
            stage.population.size,
            is_start,
            spikes,
            probes,
            counts,
            currents,
            *self._arguments,
            *arguments,
        )
        names = [stage.population.name, *(str(link.name) for link in events)]
        overflows.update({name: int(n) for name, n in zip(names, counts, strict=True) if n})
        return spikes, dict(zip(self.probes, probes, strict=True))
