"""A learning layer cut into slices of neurons, which threads run without waiting for each other.

That is possible where no neuron hears of another: one population, fed densely by the inputs.
"""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from neurocomp.backends.cpu.links import Link
from neurocomp.backends.cpu.plan import ALWAYS_ON, Plan, Stage
from neurocomp.backends.job import Job, Recording
from neurocomp.network import Population

# Of a slice. With less, what every slice does for the inputs outweighs its own work.
_FEWEST_NEURONS, _FEWEST_SYNAPSES, _FEWEST_SYNAPSE_STEPS = 48, 1 << 13, 1 << 24


def slices_of(plan: Plan, job: Job, threads: int) -> list[slice]:
    """None, unless there can be several."""
    stage = plan.stages[0]
    size = stage.population.size
    synapses = sum(link.weights.size for link in stage.links if link.rule)
    work = synapses * job.steps * job.samples
    limits = size // _FEWEST_NEURONS, synapses // _FEWEST_SYNAPSES, work // _FEWEST_SYNAPSE_STEPS
    count, is_plain = min(threads, *limits), job.learn and not (job.watched or job.peaks)
    if count < 2 or not is_plain or len(plan.stages) > 1 or not _is_separable(stage):
        return []
    return [slice(*ends) for ends in pairwise(size * k // count for k in range(count + 1))]


def _is_separable(stage: Stage) -> bool:
    neuron, rules = stage.population.neuron, [link.rule for link in stage.links if link.rule]
    draws = [*neuron.draws, *(draw for rule in rules for draw in rule.plasticity.draws)]
    return (
        neuron.contest is None
        and stage.population.dendrites == 1
        and stage.pattern is None
        and all(draw.scope in ("shared", "pre") for draw in draws)  # others go by its number
        and all(link.wiring.is_plain and link.sender[0] != stage.name for link in stage.links)
        # How BLAS rounds depends on the size of the matrix.
        and all(link.rule or link.format or link.sender == ALWAYS_ON for link in stage.links)
        and all(
            (rule.sources[reading.symbol.name].name == stage.name) == (reading.scope == "post")
            for rule in rules
            for reading in rule.plasticity.readings
        )
    )


def sliced(plan: Plan, part: slice) -> Plan:
    (stage,), size = plan.stages, part.stop - part.start
    parameters = {name: values[part] for name, values in stage.population.parameters.items()}
    population = Population(stage.name, size, stage.population.neuron, parameters)

    def cut(link: Link) -> Link:
        if rule := link.rule:
            own = _by_target(link)
            state = {k: values[part] if k in own else values for k, values in rule.state.items()}
            rule = replace(rule, state=state, counts_inputs=part.start == 0)
        return replace(link, targets=size, weights=link.weights[part], rule=rule)

    links = [cut(link) for link in stage.links]
    return replace(plan, stages=[replace(stage, population=population, links=links)])


def _by_target(link: Link) -> set[str]:
    variables = link.rule.plasticity.variables if link.rule else ()
    return {variable.symbol.name for variable in variables if variable.side != "pre"}


def join(plan: Plan, parts: list[Recording], whole: Recording) -> None:
    """Put what the slices learned and counted into `whole`."""
    links = {link.name: link for link in plan.links if link.rule}
    whole.overflows = dict(sum((Counter(part.overflows) for part in parts), Counter[Any]()))
    for name in parts[0].learned.weights:
        whole.learned.weights[name] = np.concatenate([p.learned.weights[name] for p in parts])
    for owner, states in parts[0].learned.states.items():
        own = _by_target(links[owner]) if owner in links else states
        whole.learned.states[owner] = states | {
            key: np.concatenate([part.learned.states[owner][key] for part in parts])
            for key in states
            if key in own
        }
