"""Source code from templates, and modules from that source."""

import ast
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from jinja2 import Environment, StrictUndefined, Template


@cache
def _template(path: Path) -> Template:
    environment = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    return environment.from_string(path.read_text("utf-8"))


def render(template: Path, **values: Any) -> str:
    return _template(template).render(**values)


def import_source(
    path: Path, source: ast.Module | None = None, names: dict[str, Any] | None = None
) -> ModuleType:
    """Given its `source`, the file need not exist. The module starts with the `names`."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec
    module = importlib.util.module_from_spec(spec)
    vars(module).update(names or {})
    sys.modules[path.stem] = module  # Numba and Lava look a function's module up by name
    try:
        exec(compile(source or path.read_bytes(), path, "exec"), vars(module))
    except BaseException:  # Ctrl-C while compiling must not leave half a module behind
        del sys.modules[path.stem]
        raise
    return module
