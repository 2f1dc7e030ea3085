"""Published models, run through the public interface in float and in fixed point."""

from neurocomp.experiments import mnist_stdp, mnist_three_factor
from neurocomp.experiments.framework import Experiment, Options, Outcome

EXPERIMENTS = {
    module.EXPERIMENT.name: module.EXPERIMENT for module in (mnist_stdp, mnist_three_factor)
}

__all__ = ["EXPERIMENTS", "Experiment", "Options", "Outcome"]
