"""Running a Python file that the user names."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

from neurocomp.errors import NeurocompError, require, unknown


def split_function(text: str) -> tuple[Path | None, str]:
    """The file and the name in `file.py:name`; no file for any other text."""
    require(not text.endswith(".py"), f"{text}: name a function in it, as in {text}:build")
    file, _, name = text.rpartition(":")
    return Path(file) if file.endswith(".py") else None, name


class Scripts:
    """Each file runs once, so that its functions can share what they compute."""

    def __init__(self) -> None:
        self._names: dict[Path, dict[str, Any]] = {}

    def names(self, path: Path) -> dict[str, Any]:
        if path not in self._names:
            with running(path), user_code(path):
                self._names[path] = runpy.run_path(str(path), run_name=path.stem)
        return self._names[path]

    def call(self, path: Path, name: str, **offered: Any) -> Any:
        """A function gets those of the offered values that it has parameters for. A torch model
        is given back as it is."""
        from torch import nn

        names = self.names(path)
        if not callable(found := names.get(name)):
            is_own = {k: getattr(v, "__module__", None) == path.stem for k, v in names.items()}
            own = (k for k, v in names.items() if isinstance(v, nn.Module) or is_own[k])
            raise unknown(f"name in {path.name}:", name, own)
        if isinstance(found, nn.Module):
            return found
        with running(path), user_code(path):
            wanted = inspect.signature(found).parameters
            return found(**{key: offered[key] for key in offered if key in wanted})


@contextmanager
def running(path: Path) -> Iterator[None]:
    """As if the file were run from its folder. What it prints stays out of --json."""
    require(path.is_file(), f"cannot read {path}: no such file")
    search = [str(path.resolve().parent), *sys.path]
    with patch.multiple(sys, path=search, argv=[str(path)]), redirect_stdout(sys.stderr):
        yield


@contextmanager
def user_code(path: Path) -> Iterator[None]:
    try:
        yield
    except NeurocompError:
        raise
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        place = "".join(f"\n  {path.name}:{frame.lineno}: {frame.line}" for frame in frames[-1:])
        raise NeurocompError(f"{path}: {type(error).__name__}: {error}{place}") from None
