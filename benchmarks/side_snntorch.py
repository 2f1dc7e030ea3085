"""snntorch, in every setting that could be its fastest."""

from collections.abc import Callable, Iterator
from functools import partial

import snntorch as snn
import torch
import workloads
from snntorch.functional.stdp_learner import STDPLearner
from torch import nn
from workloads import A_MINUS, A_PLUS, BETA, TAU, W_MAX, Workload, report, timed

LEARNING_STEPS = 1000


def build(workload: Workload) -> nn.Sequential:
    model = nn.Sequential()
    for weights in workload.weights:
        linear = nn.Linear(*weights.shape[::-1], bias=False)
        linear.weight.data = torch.tensor(weights)
        model.append(linear)
        model.append(snn.Leaky(BETA, workload.threshold, reset_mechanism="zero", init_hidden=True))
    return model


def passes(workload: Workload, repeats: int) -> Iterator[tuple[str, list[float], float]]:
    """Each setting, its seconds and its output's spikes."""
    model, x = build(workload), torch.from_numpy(workload.spikes)

    def run(step: Callable[[torch.Tensor], torch.Tensor], batches: list[torch.Tensor]) -> float:
        total = 0.0
        for batch in batches:
            for neuron in model[1::2]:
                neuron.mem = torch.zeros(batch.shape[1], 1).expand(-1, neuron.size).clone()
            total += float(torch.stack([step(spikes) for spikes in batch]).sum())
        return total

    for linear, neuron in zip(model[::2], model[1::2], strict=True):
        neuron.size = linear.out_features
        neuron.spike_grad = neuron._surrogate_bypass  # what surrogate_disable=True selects
    with torch.inference_mode():
        for mode, step in (
            ("eager", model),
            ("torch.compile", torch.compile(model, dynamic=False)),
        ):
            for size in (125, 250, 1000):
                batches = [batch.contiguous() for batch in x.split(size, dim=1)]
                yield f"{mode}, batch {size}", *timed(partial(run, step, batches), repeats)


def inference(workload: Workload) -> None:
    for setting, seconds, spikes in passes(workload, 3):
        report(setting, seconds, *workload.spikes.shape[:2], spikes)


def learning(workload: Workload) -> None:
    x = torch.from_numpy(workload.spikes[:LEARNING_STEPS])
    a_minus, a_plus = torch.tensor(A_MINUS), torch.tensor(A_PLUS)

    def run() -> float:
        model, total = build(workload), 0.0
        learner = STDPLearner(model[0], model[1], TAU, TAU, lambda _: a_minus, lambda _: a_plus)
        for spikes in x:
            total += float(model(spikes).sum())
            model[0].weight.add_(learner.step(on_grad=False)).clamp_(0, W_MAX)
        return total

    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        with torch.no_grad():
            seconds, spikes = timed(run, 3)
        report(f"STDPLearner, threads={threads}", seconds, LEARNING_STEPS, 1, spikes)


if __name__ == "__main__":
    workloads.main(inference=inference, learning=learning)
