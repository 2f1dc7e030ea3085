"""Generated kernels on disk, where Numba keeps their machine code beside them."""

import gc
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Lock

from platformdirs import user_cache_path

from neurocomp.backends.codegen import import_source
from neurocomp.backends.cpu.loops import outlined
from neurocomp.errors import FileError
from neurocomp.storage import atomic_write

_lock = Lock()


@cache
def _helper_source() -> bytes:
    """Numba links these into each kernel, and would not notice a change in them."""
    names = "instructions", "loops", "pointers", "products", "rows", "simd", "spikes", "vectors"
    return b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in names)


def _store(name: str, source: bytes) -> Path:
    """Where the source is, or would be: without the file, Numba compiles and keeps nothing."""
    folder = Path(os.environ.get("NEUROCOMP_CACHE_DIR") or user_cache_path("neurocomp"))
    path = folder.absolute() / name
    with suppress(OSError, FileError):
        if not path.is_file() or path.read_bytes() != source:
            folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as file:
                file.write(source)
    return path


@contextmanager
def _without_collector() -> Iterator[None]:
    """Numba makes so many objects that Python would keep walking over all that is loaded."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def load_kernel(source: str) -> int:
    """The address of the compiled `kernel` that `source` defines."""
    digest = hashlib.sha256(_helper_source() + source.encode()).hexdigest()
    name = f"neurocomp_kernel_{digest[:24]}"
    with _lock:
        if name not in sys.modules:
            with _without_collector():
                import_source(_store(f"{name}.py", source.encode()), *outlined(source))
    return int(sys.modules[name].kernel.address)
