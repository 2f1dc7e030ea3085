"""Refusing what will not fit in memory, before any is set aside."""

from neurocomp.errors import require

SURELY_FITS = 1 << 28  # bytes

_BYTES_PER_VALUE = 64  # about what laying out a layer takes, with its tables of indices


def free_memory(wanted: int) -> int:
    """Within any limit on the process or its container. It looks only as far as `wanted` needs."""
    if wanted <= SURELY_FITS:
        return SURELY_FITS
    import psutil

    room = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room = min(room, cap - psutil.Process().memory_info().vms)
    if wanted <= room:
        from distributed.system import memory_limit  # slow to import

        room = min(room, memory_limit())
    return int(room)


def require_memory(size: int, what: str) -> None:
    room = free_memory(size)
    require(
        size <= room,
        f"{what} would need {size / 2**30:,.1f} GiB of memory, and there are {room / 2**30:,.1f}",
    )


def require_room_for(name: str, values: int) -> None:
    """For a layer, or what a connection spreads over, whose size a file declares."""
    require_memory(_BYTES_PER_VALUE * values, f"{name}: its {values:,} values")
