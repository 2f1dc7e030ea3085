"""What a recipe names: files, and functions in the user's Python files, both beside the recipe."""

import inspect
import runpy
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

from torch import nn

import neurocomp as nc
from neurocomp.cli.script import _import, _load_weights, _user_code
from neurocomp.deployment.recipe import Data, Model
from neurocomp.errors import require, unknown


class Sources:
    def __init__(self, recipe: Path, data: Data) -> None:
        self.folder, self._data = recipe.parent, data
        self._scripts: dict[Path, dict[str, Any]] = {}

    def _function(self, text: str) -> tuple[Path, str] | None:
        require(not text.endswith(".py"), f"{text}: name a function in it, as in {text}:build")
        file, _, name = text.rpartition(":")
        return (self.folder / file, name) if file.endswith(".py") else None

    @contextmanager
    def _inside(self, path: Path) -> Iterator[None]:
        """What it prints stays out of --json."""
        search = [str(path.resolve().parent), *sys.path]
        with (
            patch.multiple(sys, path=search, argv=[str(path)]),
            redirect_stdout(sys.stderr),
            _user_code(path),
        ):
            yield

    def call(self, text: str, **offered: Any) -> Any:
        """The function gets those of the offered values that it has parameters for."""
        found = self._function(text)
        require(found, f"{text}: must name a function, as in task.py:check")
        assert found
        path, name = found
        require(path.is_file(), f"cannot read {path}: no such file")
        with self._inside(path):
            if path not in self._scripts:  # so that its functions can share what they compute
                self._scripts[path] = runpy.run_path(str(path), run_name=path.stem)
            functions = {
                key: value for key, value in self._scripts[path].items() if callable(value)
            }
            if name not in functions:
                own = (k for k, f in functions.items() if getattr(f, "__module__", "") == path.stem)
                raise unknown(f"function in {path.name}:", name, own)
            if isinstance(functions[name], nn.Module):
                return functions[name]
            wanted = inspect.signature(functions[name]).parameters
            return functions[name](**{key: offered[key] for key in offered if key in wanted})

    def network(self, model: Model) -> nc.Network:
        nir_options = model.dt, model.reset, model.reset_delay
        if not self._function(model.source):
            require(not model.weights, "model.weights is for a model from a Python file")
            return nc.read_nir(self.folder / model.source, *nir_options)
        require(nir_options == (None,) * 3, "model.dt, reset and reset_delay are for NIR files")
        made = self.call(model.source)
        if isinstance(made, nc.Network):
            require(not model.weights, "model.weights is for a torch model")
            return made
        module, *example = made if isinstance(made, tuple) else (made,)
        require(
            isinstance(module, nn.Module) and len(example) < 2,
            f"{model.source} must give a Network, an nn.Module, or one and its example input, not "
            f"a {type(module).__name__}",
        )
        if model.weights:
            _load_weights(module, self.folder / model.weights)
        return nc.from_snntorch(module, *example) if example else _import(module, ())

    def values(self, text: str, network: nc.Network, **offered: Any) -> Any:
        if self._function(text):
            return self.call(text, network=network, **offered)
        options = self._data.model_dump(include={"encode", "steps", "gain", "window", "sensor"})
        options |= {"seed": self._data.encode_seed, "optional": network.teaching_inputs}
        return nc.data.read_input(self.folder / text, network.inputs, **options)

    def labels(self, text: str) -> Any:
        return self.call(text) if self._function(text) else nc.data.read_labels(self.folder / text)

    def figures(self, text: str, **offered: Any) -> dict[str, float]:
        """Of the recipe's own check, with its verdict as `passed`."""
        given = self.call(text, **offered)
        require(
            isinstance(given, Mapping) and "passed" in given,
            f'{text} must give a dict of figures, with its verdict as "passed"',
        )
        with _user_code(Path(text)):
            return {str(k): bool(v) if k == "passed" else float(v) for k, v in given.items()}
