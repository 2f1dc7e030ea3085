"""What lasts from one sample to the next: plastic weights, and slow state."""

from collections import defaultdict
from collections.abc import Container

import numpy as np

from neurocomp.backends.cpu.learner import Learner
from neurocomp.backends.cpu.links import Link
from neurocomp.backends.cpu.plan import Plan
from neurocomp.backends.job import Job
from neurocomp.network import Learned, Network
from neurocomp.program import Program


class Lasting:
    def __init__(self, model: Network | Program, plan: Plan, job: Job, is_plastic: bool) -> None:
        self.learners = {x: Learner(x, x.rule) for x in plan.links if x.rule and is_plastic}
        self.engine_seeds = {
            link: job.engine_seed(model, link.name)
            for link, learner in self.learners.items()
            if learner.rule.engine and isinstance(model, Program)
        }
        self.slow = {
            stage: {symbol.name: stage.table([symbol]) for symbol in symbols}
            for stage in plan.stages
            if (symbols := stage.population.neuron.slow_symbols)
        }
        self.steps = job.engine_steps  # over all samples, as Lava's engine counts them
        self.has_learned = False

    def learned(self) -> Learned:
        learned = Learned()
        for learner in self.learners.values():
            slots = learner.slots
            learned.weights[learner.name] = slots["w"].get().copy()
            if learner.rule.state:
                learned.states[learner.name] = {
                    k: slots[k].get().copy() for k in learner.rule.state
                }
        for stage, tables in self.slow.items():
            learned.states[stage.name] = {
                k: stage.by_neuron(v)[0].copy() for k, v in tables.items()
            }
        return learned


class Snapshots:
    """Of the job's watched connections, after each `every` of the model's steps if `is_aligned`,
    and otherwise of the chip's."""

    def __init__(
        self, lasting: Lasting, job: Job, steps: int, samples: int, is_aligned: bool
    ) -> None:
        self.arrays: dict[str, dict[str, np.ndarray]] = {}
        self.stops = defaultdict[int, list[tuple[Learner, int]]](list)
        for learner in (x for x in lasting.learners.values() if x.name in job.watched):
            self.arrays[learner.name] = {
                name: np.zeros((steps // job.every, samples, *slot.get().shape), slot.array.dtype)
                for name, slot in learner.slots.items()
                if not (name == "t" and learner.rule.engine)
            }
            for number in range(steps // job.every):
                stop = learner.rule.lag * is_aligned + (number + 1) * job.every
                self.stops[stop].append((learner, number))

    def stops_within(self, now: int, steps: int, links: Container[Link]) -> list[int]:
        """For those links, counted from `now`."""
        if not self.stops:
            return []
        due = ((k, self.stops.get(now + k, ())) for k in range(1, steps + 1))
        return [k for k, takers in due if any(learner.link in links for learner, _ in takers)]

    def take(self, step: int, sample: int, links: Container[Link] | None = None) -> None:
        """Of those `links` that have come so far, if not all have."""
        for learner, number in self.stops.get(step, ()):
            for name, array in self.arrays[learner.name].items():
                if links is None or learner.link in links:
                    array[number, sample] = learner.slots[name].get()
