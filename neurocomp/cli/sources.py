"""What a recipe names: files, and functions in the user's Python files, both beside the recipe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import neurocomp as nc
from neurocomp.cli.files import announced_inputs
from neurocomp.cli.user_code import Scripts, split_function, user_code
from neurocomp.deployment.recipe import Data, Model
from neurocomp.errors import require


class Sources:
    def __init__(self, recipe: Path, data: Data) -> None:
        self.folder, self._data = recipe.parent, data
        self._scripts = Scripts()

    def _call(self, text: str, **offered: Any) -> Any:
        script, name = split_function(text)
        if not script:
            raise nc.NeurocompError(f"{text}: must name a function, as in task.py:check")
        return self._scripts.call(self.folder / script, name, **offered)

    def network(self, model: Model) -> nc.Network:
        script, name = split_function(model.source)
        nir_options = model.dt, model.reset, model.reset_delay
        if not script:
            require(not model.weights, "model.weights is for a model from a Python file")
            return nc.read_nir(self.folder / model.source, *nir_options)
        from neurocomp.cli.script import network_of_script  # which loads torch

        require(nir_options == (None,) * 3, "model.dt, reset and reset_delay are for NIR files")
        weights = self.folder / model.weights if model.weights else None
        return network_of_script(self.folder / script, name, self._call(model.source), weights)

    def values(
        self, text: str, network: nc.Network, learn: bool = False, **offered: Any
    ) -> dict[str, Any]:
        if split_function(text)[0]:
            x = self._call(text, network=network, **offered)
        else:
            options = self._data.model_dump(include={"encode", "steps", "gain", "window", "sensor"})
            options |= {"seed": self._data.encode_seed, "optional": network.teaching_inputs}
            x = nc.data.read_input(self.folder / text, network.inputs, **options)
        return announced_inputs(text, x, network, learn)

    def profile(self, text: str) -> str | Path:
        return self.folder / text if text.lower().endswith(".toml") else text

    def labels(self, text: str) -> Any:
        is_function = split_function(text)[0]
        return self._call(text) if is_function else nc.data.read_labels(self.folder / text)

    def figures(self, text: str, **offered: Any) -> dict[str, float]:
        """Of the recipe's own check, with its verdict as `passed`."""
        given = self._call(text, **offered)
        require(
            isinstance(given, Mapping) and "passed" in given,
            f'{text} must give a dict of figures, with its verdict as "passed"',
        )
        with user_code(Path(text)):
            return {str(k): bool(v) if k == "passed" else float(v) for k, v in given.items()}
