"""Makes lava-nc 0.10.0 importable on current Python. Call it before any other Lava import."""

import dataclasses
import multiprocessing
from collections.abc import Callable
from importlib import import_module
from operator import methodcaller
from typing import Any
from unittest.mock import patch


def import_lava() -> None:
    dataclass: Callable[..., Any] = dataclasses.dataclass

    def hashable_encoders(cls: type | None = None, /, **options: Any) -> Any:
        # Since Python 3.11 a dataclass refuses unhashable defaults, and Lava's encoders are some.
        if cls is not None and cls.__name__.endswith("Encoder"):
            options["unsafe_hash"] = True
        return dataclass(cls, **options)

    # Lava needs fork, and sets it on import in a way that fails if any method is set already.
    multiprocessing.set_start_method("fork", force=True)
    with (
        patch.object(dataclasses, "dataclass", hashable_encoders),
        patch.object(multiprocessing, "set_start_method"),
    ):
        import_module("lava.magma.compiler.var_model")
        import_module("lava.magma.runtime.message_infrastructure.multiprocessing")
    # Its ports pass np.reshape a keyword that numpy 2.4 has dropped.
    port = import_module("lava.magma.core.process.ports.ports").ReshapePort
    port.get_transform_func_fwd = lambda own: methodcaller("reshape", own.shape)
    port.get_transform_func_bwd = lambda own: methodcaller("reshape", own.old_shape)
