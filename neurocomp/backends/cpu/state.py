"""The mutable state of a run, and the tapes that advance it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from neurocomp.backends.cpu import kernels
from neurocomp.backends.cpu.generate import neuron_source, rule_source
from neurocomp.backends.cpu.links import Link, Sender, index_list
from neurocomp.backends.cpu.memory import aligned_zeros, padded
from neurocomp.backends.cpu.plan import Plan, Stage
from neurocomp.backends.cpu.simd import WORD
from neurocomp.backends.cpu.tape import Tape
from neurocomp.backends.cpu.tracks import Track
from neurocomp.backends.job import Job, Signal
from neurocomp.errors import require
from neurocomp.rules.engine import RandomStreams


class Learner:
    """What a plastic link carries from one sample to the next: weights and random streams."""

    def __init__(self, link: Link, seed: int | None) -> None:
        assert link.plasticity
        self.link, self.rule = link, link.plasticity
        self.weights = link.plastic()
        self._constants = np.array([*self.rule.parameters.values(), *self.rule.bounds], np.float64)
        self._streams = None if seed is None else RandomStreams(seed)

    @property
    def learned(self) -> np.ndarray:
        weights: np.ndarray = self.weights["weights"][:, : self.link.targets].T
        return weights

    def fast_state(self, samples: int) -> dict[str, np.ndarray]:
        """The arguments of the rule's kernel that last for a block of samples."""
        sides, dtype = [trace.side for trace in self.rule.traces], self.link.dtype
        sources, width = padded(self.link.sources), padded(self.link.targets)
        return {
            "weights": self.weights["weights"],
            "constants": self._constants,
            "pre_traces": aligned_zeros((samples, sides.count("pre"), sources), dtype),
            "post_traces": aligned_zeros((samples, sides.count("post"), width), dtype),
            "post": index_list(width),
            "kept": aligned_zeros((width,), dtype),
            "row_changes": aligned_zeros((width,), dtype),
            "changes": aligned_zeros((sources,), dtype),
            "changed_bits": np.empty(sources // WORD, np.uint64),
        }

    def randoms(self, steps: int, samples: int) -> np.ndarray:
        if self._streams is None:
            return np.empty((0, 0, 0))
        return self._streams.draw(samples * steps).reshape(samples, steps, -1)


class _StageState:
    def __init__(self, stage: Stage, samples: int) -> None:
        population, width, dtype = stage.population, stage.width, stage.dtype
        self.activations = self.sums = aligned_zeros((samples, width), dtype)
        if population.dendrites > 1:
            self.sums = aligned_zeros((samples, padded(population.ports)), dtype)
        self.states = aligned_zeros((len(population.neuron.states), samples, width), dtype)
        self.fired = aligned_zeros((width,), dtype)
        self.peaks = aligned_zeros((3, width), dtype)


class Block:
    """Some samples, each starting from rest, that advance together."""

    def __init__(
        self, plan: Plan, job: Job, samples: int, learners: Mapping[Link, Learner]
    ) -> None:
        self.plan, self.job, self.samples, self.learners = plan, job, samples, learners
        self._states = {stage: _StageState(stage, samples) for stage in plan.stages}
        self._learning = {link: learner.fast_state(samples) for link, learner in learners.items()}
        self._tracks: dict[Sender, Track] = {}
        self._overflows = defaultdict[str, np.ndarray](lambda: np.zeros(1, np.int64))

    def overflows(self) -> Counter[str]:
        counts = Counter({name: int(count[0]) for name, count in self._overflows.items()})
        for stage, state in self._states.items():
            # Of the dendrites that a neuron did not take, only the peak is known.
            counts[stage.name] += int((state.peaks[0] > stage.largest_input).sum())
        return +counts

    def peaks(self) -> dict[str, np.ndarray]:
        return {s.name: s.by_neuron(state.peaks) for s, state in self._states.items()}

    def advance(
        self, inputs: Mapping[Sender, Track], steps: int, is_start: bool
    ) -> dict[Signal, np.ndarray]:
        """Run the next steps. Returns what the job records, with spikes as bits."""
        self._tracks |= inputs
        signals: dict[Signal, np.ndarray] = {}
        for group in self.plan.groups:
            tape, events = Tape(), dict[Link, dict[str, np.ndarray]]()
            sent = {stage: self._open_tracks(stage, steps) for stage in group}
            is_late = not self.plan.in_model_time
            for stage in group:
                if not is_late:
                    events |= self._deliver(tape, stage, group)
                signals |= self._fire(tape, stage, sent[stage], steps)
            for stage in group:
                if is_late:
                    events |= self._deliver(tape, stage, group)
                for link in filter(self.learners.__contains__, stage.links):
                    self._learn(tape, link, events[link], sent[stage]["spikes"], is_start)
            tape.play(steps, self.samples)
        return signals

    def take_state(self, other: "Block") -> None:
        """From a block of the same neurons."""
        self._states = dict(zip(self._states, other._states.values(), strict=True))
        self._tracks = other._tracks

    def idle(self, stage: Stage, steps: int) -> None:
        """Step one stage's neurons without input, as a chip does until the first arrives."""
        tape, tracks = Tape(), dict(self._tracks)
        self._fire(tape, stage, self._open_tracks(stage, steps), steps)
        tape.play(steps, self.samples)
        self._tracks = tracks

    def _open_tracks(self, stage: Stage, steps: int) -> dict[str, np.ndarray]:
        """Room for what the stage sends, after as much of the past as any link still needs."""
        formats = {"spikes": (stage.width // WORD, np.uint64)}
        if (stage.name, "membrane") in self.plan.history:
            formats["membrane"] = stage.width, stage.dtype
        sent = {}
        for signal, (width, dtype) in formats.items():
            sender = stage.name, signal
            history, before = self.plan.history.get(sender, 0), self._tracks.get(sender)
            values = np.empty((history + steps, self.samples, width), dtype)
            values[:history] = before.values[len(before.values) - history :] if before else 0
            self._tracks[sender] = Track(values, np.arange(len(values)), history)
            sent[signal] = values[history:]
        return sent

    def _deliver(
        self, tape: Tape, stage: Stage, group: Iterable[Stage]
    ) -> dict[Link, dict[str, np.ndarray]]:
        unfinished, events = [other.name for other in group], {}
        for link in stage.links:
            track, learner = self._tracks[link.sender], self.learners.get(link)
            require(
                track.is_spikes or not learner,
                f"{link.name}: its rule needs spikes, but {link.sender[0]} is not all 0 and 1",
            )
            sums, is_complete = self._states[stage].sums, link.sender[0] not in unfinished
            weights = learner.weights if learner else None
            events[link] = link.deliver(tape, track, sums, is_complete, weights)
        return events

    def _fire(
        self, tape: Tape, stage: Stage, sent: Mapping[str, np.ndarray], steps: int
    ) -> dict[Signal, np.ndarray]:
        population, neuron, state = stage.population, stage.population.neuron, self._states[stage]
        if population.dendrites > 1:
            sizes = {"size": population.size, "dendrites": population.dendrites}
            arrays = {"sums": state.sums, "activations": state.activations}
            tape.add(kernels.take_largest, **arrays, **sizes, peaks=state.peaks[0])

        probes, signals = {}, {(stage.name, "spikes"): sent["spikes"]}
        if "membrane" in sent:
            probes[neuron.membrane if neuron.payload is None else neuron.payload] = sent["membrane"]
        for name, signal in sorted(self.job.signals):
            if name == stage.name and signal != "spikes":
                room = np.empty((steps, self.samples, stage.width), stage.dtype)
                signals[name, signal] = probes.setdefault(neuron.probes[signal], room)
        tape.add(
            neuron_source(neuron, tuple(probes), self.job.peaks),
            size=population.size,
            activations=state.activations,
            parameters=stage.parameters,
            fired=state.fired,
            spikes=sent["spikes"],
            peaks=state.peaks,
            overflows=self._overflows[stage.name],
            **{f"states{index}": values for index, values in enumerate(state.states)},
            **{f"probes{index}": values for index, values in enumerate(probes.values())},
        )
        return signals

    def _learn(
        self,
        tape: Tape,
        link: Link,
        events: Mapping[str, np.ndarray],
        spikes: np.ndarray,
        is_start: bool,
    ) -> None:
        learner = self.learners[link]
        tape.add(
            rule_source(learner.rule),
            is_start=is_start,
            pre=events["events"],
            count=events["count"],
            spikes=spikes,
            randoms=learner.randoms(len(spikes), self.samples),
            overflows=self._overflows[str(link.name)],
            **self._learning[link],
        )
