"""snntorch, in every setting that could be its fastest."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import circuits
import models
import numpy as np
import snntorch as snn
import torch
from snntorch.functional.stdp_learner import STDPLearner
from timing import Timing, report, timed
from torch import nn

LEARNING_STEPS = 1000


def passes(model: nn.Sequential, x: np.ndarray) -> Iterator[tuple[str, Timing]]:
    samples, is_constant = min(x.shape[1], 1000), not x.strides[0]
    tensor = torch.tensor(x[:1]).expand(x.shape) if is_constant else torch.tensor(x)

    def run(step, batches):
        return sum(float(models.in_snntorch(model, step, batch).sum()) for batch in batches)

    with torch.no_grad():
        for mode, step in (("eager", model), ("compiled", torch.compile(model, dynamic=False))):
            for size in sorted({max(samples // 4, 1), samples}):
                parts = tensor.split(size, dim=1)
                batches = parts if is_constant else [part.contiguous() for part in parts]
                for threads in (1, 2)[size > 32 :]:
                    torch.set_num_threads(threads)
                    setting = f"{mode}, batch {size}, {threads} threads"
                    yield setting, timed(partial(run, step, batches), 5, enough=1.0)


def learning() -> Timing:
    weights, x = circuits.stdp()
    amplitudes = (lambda _, a=a: torch.tensor(a) for a in (circuits.A_MINUS, circuits.A_PLUS))
    f_pre, f_post = amplitudes

    def run() -> float:
        neuron = snn.Leaky(
            circuits.BETA, circuits.THRESHOLD, reset_mechanism="zero", init_hidden=True
        )
        model, total = nn.Sequential(nn.Linear(*weights.shape[::-1], bias=False), neuron), 0.0
        model[0].weight.data = torch.tensor(weights)
        learner = STDPLearner(*model, circuits.TAU, circuits.TAU, f_pre, f_post)
        for spikes in torch.from_numpy(x[:LEARNING_STEPS]):
            total += float(model(spikes).sum())
            model[0].weight.add_(learner.step(on_grad=False)).clamp_(0, circuits.W_MAX)
        return total

    with torch.no_grad():
        return timed(run, 3)


if __name__ == "__main__":
    if sys.argv[1] == "pair STDP":
        for threads in (1, 2):
            torch.set_num_threads(threads)
            report(f"STDPLearner, {threads} threads", learning(), LEARNING_STEPS, 1)
    else:
        model, x = models.build(sys.argv[1])
        model.load_state_dict(torch.load(Path(sys.argv[2], "own.pt"), weights_only=True), False)
        for setting, timing in passes(model, x):
            report(setting, timing, *x.shape[:2])
