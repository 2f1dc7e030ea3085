"""Real snntorch as the judge of an imported network."""

from contextlib import nullcontext

import numpy as np
import pytest
import snntorch as snn
import torch
from torch.utils._pytree import tree_leaves

import neurocomp as nc
from zoo import SAMPLES, STEPS

TIE = 2e-5  # some tens of float32 steps at a threshold near 1


def random_input(case, seed=0):
    """By input name, each [T, B, ...]."""
    rng, x = np.random.default_rng(seed), {}
    for name, shape in (
        case.shape if isinstance(case.shape, dict) else {"input": case.shape}
    ).items():
        values = rng.random((1 if case.style == "static" else STEPS, SAMPLES, *shape), np.float32)
        values = values if case.real_input else np.float32(values < 0.3)
        x[name] = np.broadcast_to(values, (STEPS, *values.shape[1:]))
    return x


def calls(case, x):
    """The arguments of each call of `forward`."""
    dtype = next(case.model.parameters(), torch.zeros(())).dtype
    tensors = [torch.tensor(values, dtype=dtype) for values in x.values()]
    if isinstance(case.style, int):
        return [tuple(tensor.movedim(0, case.style).contiguous() for tensor in tensors)]
    return list(zip(*tensors, strict=True))[: 1 if case.style == "static" else None]


def imported(case):
    example = calls(case, random_input(case))[0]
    if case.style == "state":
        example += case.model.lif.reset_mem()
    with pytest.warns(nc.NeurocompWarning, match=case.warning) if case.warning else nullcontext():
        return nc.from_snntorch(case.model, example if len(example) > 1 else example[0])


def run_in_snntorch(case, x):
    """The outputs, each neuron module's spikes, and how near any threshold each step came."""
    model, spikes, gaps = case.model.eval(), {}, []
    for name, module in model.named_modules():
        if isinstance(module, snn.SpikingNeuron | snn.LeakyParallel):
            getattr(module, "reset_mem", list)()
            log, fire = spikes.setdefault(name, []), module.spike_grad
            module.register_forward_hook(lambda m, a, out, log=log: log.append(tree_leaves(out)[0]))
            module.spike_grad = lambda gap, fire=fire: (gaps.append(gap.abs().min()), fire(gap))[1]
    results, state = [], model.lif.reset_mem() if case.style == "state" else ()
    with torch.no_grad():
        for arguments in calls(case, x):
            results.append(model(*arguments, *state))
            state = results[-1][1:] if state else ()
    results = results[0] if case.style not in ("step", "state") else results
    if isinstance(results, list) and len(results) == STEPS:
        outputs = [torch.stack(column) for column in zip(*map(tree_leaves, results), strict=True)]
    else:
        axis = case.style if isinstance(case.style, int) else 0
        outputs = [output.movedim(axis, 0) for output in tree_leaves(results)]

    rasters = {}
    for name, log in spikes.items():
        uses = len(log) // STEPS
        for use in range(uses or 1):
            raster = torch.stack(log[use::uses]) if uses else log[0]
            rasters[f"{name}_{use + 1}" if use else name] = raster.numpy() != 0
    return [output.numpy() for output in outputs], rasters, float(min(gaps))


def assert_equals_snntorch(build, networks):
    """Spike for spike in every layer, and in every output. Returns snntorch's rasters.

    An input on which snntorch itself came within a float32 tie of a threshold may be replaced by
    another, twice.
    """
    for seed in range(1, 4):
        case = build()  # anew, since a run leaves state in it
        x = random_input(case, seed)
        outputs, rasters, gap = run_in_snntorch(case, x)
        results = [nc.run(network, x, record=rasters) for network in networks]
        wrong = [n for r in results for n in rasters if not np.array_equal(r.spikes[n], rasters[n])]
        if not wrong:
            break
        assert gap < TIE, f"{wrong[0]} differs, and not at a tie"
    assert not wrong, f"{wrong[0]} differs on every input"
    for result in results:
        assert len(result.outputs) == len(outputs)
        for (name, ours), real in zip(result.outputs.items(), outputs, strict=True):
            assert ours.shape == real.shape, name
            assert np.allclose(ours, real, atol=1e-5 * max(1, np.abs(real).max())), name
    return rasters
