"""The experiments that ship. Each is the file of its name, in the folder of its group."""

from difflib import get_close_matches
from importlib import import_module

import neurocomp as nc
from neurocomp.experiments.framework import Experiment

GROUPS = {
    "spike-timing": [
        "oja",
        "pair-stdp",
        "weight-dependent-stdp",
        "triplet-stdp",
        "bcm",
        "calcium",
        "voltage-rule",
        "inhibitory-plasticity",
        "hidden-pattern",
        "competing-patterns",
        "stdp-pca",
        "assemblies",
        "distal-reward",
        "delta-rule",
        "covariance-perceptron",
        "spike-em",
        "stdp-variants",
    ],
    "representation": [
        "simple-cells",
        "sparse-coding",
        "anti-hebbian",
        "complex-cells",
        "slow-features",
        "stdp-hierarchy",
        "field-shift",
        "swap-exposure",
        "scrambled-rearing",
        "lpl",
        "clapp",
        "timescales",
        "clustering",
        "kohonen-map",
        "topographic-ica",
        "linear-embedding",
        "manifold-transform",
        "ica",
        "striped-rearing",
        "view-association",
        "place-cells",
        "efference-copy",
        "redundancy-reduction",
    ],
    "perception": [
        "vernier",
        "contrast-learning",
        "ring-model",
        "bisection",
        "hedonistic-synapse",
        "feedback-gating",
        "predictive-coding",
        "unsupervised-vernier",
        "retention",
    ],
    "sampling": [
        "scale-mixture",
        "quenching",
        "spontaneous-activity",
        "neural-sampling",
        "population-codes",
    ],
    "digits": ["mnist-stdp", "mnist-three-factor"],
}
NAMES = {name: group for group, names in GROUPS.items() for name in names}  # with their groups


def load(name: str) -> Experiment:
    if name not in NAMES:
        close = "".join(f" Did you mean {n!r}?" for n in get_close_matches(name, NAMES, 1))
        raise nc.NeurocompError(
            f"unknown experiment {name!r}.{close} Choose from: {', '.join(NAMES)}"
        )
    module = import_module(f"neurocomp.experiments.{NAMES[name]}.{name}".replace("-", "_"))
    experiment: Experiment = module.EXPERIMENT
    return experiment
