"""A model from the user's Python file, as in `model.py:build`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from neurocomp.adaptation import from_snntorch
from neurocomp.cli.user_code import running
from neurocomp.errors import FileError, NeurocompError, require
from neurocomp.frontends.snntorch.calls import LayoutError
from neurocomp.frontends.snntorch.importer import unwrapped
from neurocomp.network import Network
from neurocomp.storage import reading
from neurocomp.wiring import Shape

_CHECKPOINT_KEYS = "state_dict", "model_state_dict", "model", "net"
_WRAPPER_PREFIXES = "module.", "_orig_mod."


def network_of_script(
    path: Path, name: str, made: Any, weights: Path | None, shapes: Sequence[Shape] = ()
) -> Network:
    """`made` is what `name` gave. `shapes` are for a model's input, to be tried in order."""
    if isinstance(made, Network):
        require(not weights, f"{path.name}:{name} gives a Network; weights are for a torch model")
        return made
    model, *example = made if isinstance(made, tuple) and made else (made,)
    require(
        isinstance(model, nn.Module) and len(example) < 2,
        f"{path.name}:{name} must give a Network, an nn.Module, or one and its example input, not "
        f"a {type(model).__name__}",
    )
    with running(path):
        if weights:
            _load_weights(unwrapped(model), weights)
        return from_snntorch(model, *example) if example else _without_example(model, shapes)


def _load_weights(model: nn.Module, path: Path) -> None:
    with reading(path, "a state dict"):
        try:
            state = torch.load(path, "cpu", weights_only=True)
        except Exception:  # torch's own message advises switching the protection off
            raise FileError(
                "is not a file of weights alone, and nothing else is loaded. Save one with "
                "torch.save(model.state_dict(), ...)."
            ) from None
        require(isinstance(state, Mapping), f"holds a {type(state).__name__}, not a state dict")
        state = next(
            (state[k] for k in _CHECKPOINT_KEYS if isinstance(state.get(k), Mapping)), state
        )
        own = {
            key: value.clone() for key, value in model.state_dict().items() if "reset_mech" in key
        }
        for prefix in _WRAPPER_PREFIXES:
            if all(key.startswith(prefix) for key in state) and not hasattr(model, prefix[:-1]):
                state = {key.removeprefix(prefix): value for key, value in state.items()}
        try:
            model.load_state_dict(state)
        except RuntimeError as error:
            raise NeurocompError(f"does not fit the model. {error}") from None
        # snntorch stores the reset mode with the weights, but ignores it on loading.
        for key, value in own.items():
            require(
                value == state[key].to(value),
                f"was saved with another reset_mechanism for {key.rpartition('.')[0]} than the "
                "model is built with",
            )


def _without_example(model: nn.Module, shapes: Sequence[Shape]) -> Network:
    way_out = (
        "Give the shape of what forward takes with --example-shape, as in 1,1,28,28, or return the "
        "model and an example from its function."
    )
    first = next((module for module in model.modules() if hasattr(module, "weight")), None)
    if not shapes and isinstance(first, nn.Linear):
        shapes = [(2, first.in_features), (16, 2, first.in_features)]
    problems = []
    for shape in shapes:
        try:
            return from_snntorch(model, torch.zeros(()).expand(shape))
        except LayoutError as error:
            problems.append(str(error))
    raise NeurocompError("\n".join([*problems[:1], way_out]))
