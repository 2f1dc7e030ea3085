"""The state of some samples, and the tapes that advance it."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from neurocomp.backends.cpu import kernels
from neurocomp.backends.cpu.lasting import Lasting, Snapshots
from neurocomp.backends.cpu.learner import Learner
from neurocomp.backends.cpu.leaves import draw_table
from neurocomp.backends.cpu.links import Sender
from neurocomp.backends.cpu.memory import Slot, aligned_zeros, padded
from neurocomp.backends.cpu.neuron_source import neuron_source
from neurocomp.backends.cpu.plan import Plan, Stage
from neurocomp.backends.cpu.simd import WORD
from neurocomp.backends.cpu.tape import Tape
from neurocomp.backends.cpu.tracks import Track
from neurocomp.backends.job import Job, Signal
from neurocomp.draws import Draw, stream_number


@dataclass
class Clock:
    samples: range
    shown: int = 2**62  # the steps that have input
    step: int = 0


class _StageState:
    def __init__(self, stage: Stage, samples: int, slow: Mapping[str, np.ndarray]) -> None:
        population, width, dtype = stage.population, stage.width, stage.dtype
        self.activations = self.sums = aligned_zeros((samples, width), dtype)
        if population.dendrites > 1:
            self.sums = aligned_zeros((samples, padded(population.ports)), dtype)
        states, receptors = population.neuron.states, population.neuron.receptors
        self.received = [aligned_zeros((samples, width), dtype) for _ in receptors]
        fast = aligned_zeros((len(states), samples, width), dtype)
        self.states = [slow.get(s.symbol.name, own) for s, own in zip(states, fast, strict=True)]
        # Of each input, each state, and the membrane if it is sent.
        self.peaks = aligned_zeros((2 + len(states) + len(receptors), width), dtype)


class Block:
    """Some samples, each starting from rest, that advance together."""

    def __init__(self, plan: Plan, job: Job, clock: Clock, lasting: Lasting) -> None:
        self.plan, self.job, self.clock, self.lasting = plan, job, clock, lasting
        self.samples = len(clock.samples)
        self.tracks: dict[Sender, Track] = {}
        self._states = {
            s: _StageState(s, self.samples, lasting.slow.get(s, {})) for s in plan.stages
        }
        self._overflows = defaultdict[str, np.ndarray](lambda: np.zeros(1, np.int64))

    def overflows(self) -> Counter[str]:
        counts = Counter({name: int(count[0]) for name, count in self._overflows.items()})
        for stage, state in self._states.items():
            # Of the dendrites that a neuron did not take, only the peak is known.
            counts[stage.name] += int((state.peaks[0] > stage.largest_input).sum())
        return +counts

    def peaks(self) -> dict[str, np.ndarray]:
        of_rules = {
            learner.name: np.array([peaks.max() for peaks in learner.peaks])
            for learner in self.lasting.learners.values()
        }
        return of_rules | {s.name: s.by_neuron(state.peaks) for s, state in self._states.items()}

    def slots(self) -> dict[str, dict[str, Slot]]:
        """By owner, all that is cleared between samples, but for the tracks."""
        slots = {}
        for stage, state in self._states.items():
            population = stage.population
            ports = state.sums[:, : population.ports].reshape(self.samples, -1, population.size)
            states = zip(population.neuron.states, state.states, strict=True)
            arrays = {s.symbol.name: array for s, array in states if not s.slow} | {"input": ports}
            received = zip(population.neuron.receptors, state.received, strict=True)
            arrays |= {receptor.name: sums for receptor, sums in received}
            slots[stage.name] = {key: Slot(array, stage.positions) for key, array in arrays.items()}
        for learner in self.lasting.learners.values():
            kept = {"w", *learner.rule.state}
            slots[learner.name] = {k: slot for k, slot in learner.slots.items() if k not in kept}
        return slots

    def advance(
        self, inputs: Mapping[Sender, Track], steps: int, snapshots: Snapshots | None = None
    ) -> dict[Signal, np.ndarray]:
        """Run the next steps. Returns what the job records, with spikes as bits."""
        self.tracks |= inputs
        signals: dict[Signal, np.ndarray] = {}
        for group in self.plan.groups:
            tape = self.tape(group, steps, {stage.name for stage in group}, signals)
            links = {link for stage in group for link in stage.links}
            if not (snapshots and (stops := snapshots.stops_within(self.clock.step, steps, links))):
                tape.play(steps, self.samples)
                continue
            for b, sample in enumerate(self.clock.samples):
                for start, end in pairwise(sorted({0, *stops, steps})):
                    tape.play(end - start, 1, start, b)
                    snapshots.take(self.clock.step + end, sample - self.job.first_sample, links)
        self.count(steps)
        return signals

    def count(self, steps: int) -> None:
        """Note that the last tapes have played for so long."""
        self.clock.step += steps
        if self.job.learn and steps:
            self.lasting.has_learned = True
            self.lasting.steps += steps * self.samples

    def tape(
        self,
        group: list[Stage],
        steps: int,
        unfinished: Collection[str | None],
        signals: dict[Signal, np.ndarray],
    ) -> Tape:
        """For the next steps. `unfinished` names the senders whose tracks are not yet filled."""
        tape = Tape()
        sent = {stage: self._open_tracks(stage, steps) for stage in group}
        learners = [self.lasting.learners.get(link) for stage in group for link in stage.links]
        learning = [learner for learner in learners if learner and self.job.learn]
        for stage in group:
            self._deliver(tape, stage, unfinished, is_early=True)
            signals |= self._fire(tape, stage, sent[stage], steps)
        for learner in (learner for learner in learning if not learner.rule.engine):
            self._learn(tape, learner, steps)
        for stage in group:
            self._deliver(tape, stage, unfinished, is_early=False)
        for learner in (learner for learner in learning if learner.rule.engine):
            self._learn(tape, learner, steps)
        return tape

    def take_state(self, other: "Block") -> None:
        """From a block of the same neurons."""
        self._states = dict(zip(self._states, other._states.values(), strict=True))
        self.tracks = other.tracks

    def idle(self, stage: Stage, steps: int) -> None:
        """Step one stage's neurons without input, as a chip does until the first arrives."""
        tape, tracks = Tape(), dict(self.tracks)
        self._fire(tape, stage, self._open_tracks(stage, steps), steps)
        tape.play(steps, self.samples)
        self.tracks = tracks

    def open_track(self, sender: Sender, steps: int, width: int, dtype: Any) -> np.ndarray:
        """Room for what it sends next, after as much of the past as anything still reads."""
        history, before = self.plan.history.get(sender, 0), self.tracks.get(sender)
        values = np.empty((history + steps, self.samples, width), dtype)
        values[:history] = before.values[len(before.values) - history :] if before else 0
        self.tracks[sender] = Track(values, np.arange(len(values)), history)
        return values[history:]

    def _open_tracks(self, stage: Stage, steps: int) -> dict[str, np.ndarray]:
        formats = {"spikes": (stage.width // WORD, np.uint64)}
        if (stage.name, "membrane") in self.plan.history:
            formats["membrane"] = stage.width, stage.dtype
        return {key: self.open_track((stage.name, key), steps, *formats[key]) for key in formats}

    def _deliver(
        self, tape: Tape, stage: Stage, unfinished: Collection[str | None], is_early: bool
    ) -> None:
        """The links that deliver before the neurons step, or the others."""
        for link in stage.links:
            if is_early != (self.plan.in_model_time or link.is_immediate):
                continue
            track, learner = self.tracks[link.sender], self.lasting.learners.get(link)
            state, is_complete = self._states[stage], link.sender[0] not in unfinished
            sums = (state.sums, *state.received)[link.receptor]
            link.deliver(tape, track, sums, is_complete, learner.route if learner else None)

    def _draws(self, draws: tuple[Draw, ...], owner: str, lag: int, steps: int) -> np.ndarray:
        if not draws:
            return np.empty((0, 0, 0))
        in_model = (np.arange(steps) + self.clock.step - lag) // self.plan.period
        return draw_table(draws, stream_number(self.job.seed, owner), self.clock.samples, in_model)

    def _fire(
        self, tape: Tape, stage: Stage, sent: Mapping[str, np.ndarray], steps: int
    ) -> dict[Signal, np.ndarray]:
        population, state = stage.population, self._states[stage]
        neuron = population.neuron if self.job.learn else population.neuron.frozen()
        if stage.pattern is not None:
            timing = {"pattern": stage.pattern, "first": self.clock.step}
            tape.add(kernels.add_pattern, sums=state.sums, **timing)
        if population.dendrites > 1:
            sizes = {"size": population.size, "dendrites": population.dendrites}
            ends = {"sums": state.sums, "activations": state.activations}
            tape.add(kernels.take_largest, **ends, **sizes, peaks=state.peaks[0])

        probes, signals = {}, {(stage.name, "spikes"): sent["spikes"]}
        if "membrane" in sent:
            probes[neuron.membrane if neuron.payload is None else neuron.payload] = sent["membrane"]
        for name, signal in sorted(self.job.signals):
            if name == stage.name and signal != "spikes":
                room = np.empty((steps, self.samples, stage.width), stage.dtype)
                signals[name, signal] = probes.setdefault(neuron.probes[signal], room)
        has_places = population.places > 1
        code, constants = neuron_source(neuron, tuple(probes), has_places, stage.uniform)
        inputs = [state.activations, *state.received]
        arrays = {"states": state.states, "sums": inputs, "probes": [*probes.values()]}
        arguments = {f"{key}{k}": each for key in arrays for k, each in enumerate(arrays[key])}
        if neuron.contest is not None:
            arguments["bids"] = aligned_zeros((stage.width,), stage.dtype)
        if has_places:
            arguments["best"] = aligned_zeros((population.places,), stage.dtype)
            arguments["leaders"] = aligned_zeros((population.places,), np.int32)
            arguments["winners"] = aligned_zeros((stage.width,), np.int32)
        if neuron.is_written:
            draws = self._draws(neuron.draws, stage.name, stage.lag, steps)
            arguments |= {"constants": constants, "draws": draws}
        self._watch(tape, inputs, state.peaks)
        tape.add(
            code,
            size=population.size,
            parameters=stage.parameters,
            spans=stage.spans,
            spikes=sent["spikes"],
            overflows=self._overflows[stage.name],
            last_step=stage.lag + self.clock.shown - self.clock.step,  # that the model has
            **arguments,
        )
        kept = [*state.states, *([sent["membrane"]] if "membrane" in sent else [])]
        self._watch(tape, kept, state.peaks[len(neuron.inputs) :])
        return signals

    def _watch(self, tape: Tape, arrays: list[np.ndarray], peaks: Iterable[np.ndarray]) -> None:
        """By a kernel of its own, so that calibrating compiles no further neuron or rule."""
        for values, own in zip(arrays, peaks, strict=False) if self.job.peaks else ():
            tape.add(
                kernels.keep_peaks, values=values.reshape((1, 1, *values.shape)[-3:]), peaks=own
            )

    def _learn(self, tape: Tape, learner: Learner, steps: int) -> None:
        rule, lasting = learner.rule, self.lasting
        if rule.engine:  # which knows nothing of samples
            seed, first, last = lasting.engine_seeds[learner.link], 0, steps
            draws = rule.engine.draw(seed, lasting.steps, steps * self.samples)
        else:
            first = rule.lag - self.clock.step
            last = first + self.clock.shown
            draws = self._draws(rule.plasticity.draws, learner.name, rule.lag, steps)
        learner.learn(
            tape,
            self.tracks,
            draws=draws.reshape(self.samples, steps, draws.shape[-1]) if draws.size else draws,
            first_step=max(first, 0),
            last_step=last,
            starts_sample=self.clock.step == 0,
            is_start=not lasting.has_learned,
            overflows=self._overflows[learner.name],
        )
        self._watch(tape, [array.ravel() for array in learner.variables], learner.peaks)
