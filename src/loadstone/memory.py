"""How much memory the work may use, and the refusal of work that needs more."""

import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from loadstone.errors import InputError, counted

BUDGET_VARIABLE = "LOADSTONE_MEMORY_GB"
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_M_ARENA_MAX = -8  # as in glibc's malloc.h
# Measured peaks, in bytes for each sample and each feature: for its own statistics, and for each factor beside those.
_PER_SAMPLE, _PER_FEATURE = (120, 18), (300, 40)
_PENALISED_PER_FEATURE = (300, 100)


def budget() -> int:
    """Return the bytes that this process may still allocate.

    That is the least of the machine's available memory and of what is left under the limits of the job or
    container, the process's own (``ulimit -v`` and ``-d``) and ``LOADSTONE_MEMORY_GB``.
    """
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if stated := os.environ.get(BUDGET_VARIABLE):
        try:
            room.append(int(float(stated) * 1e9) - used.rss)
        except (ValueError, OverflowError):
            raise InputError(f"{BUDGET_VARIABLE} must be a number of gigabytes, not {stated!r}.") from None
    if psutil.LINUX:
        room += [limit - used.rss for limit in _cgroup_limits()]
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
    return max(min(room), 0)


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's control group and of its parents. SLURM and systemd may set any of them."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ["0::/", "1:memory:/"]:
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2; beyond memory.high a process is not killed, but all but stopped
            root, names = _CGROUP_ROOT, ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):
            root, names = _CGROUP_ROOT / "memory", ["memory.limit_in_bytes"]
        else:
            continue
        # In a container the root may be the process's own group, and the rest of the path absent.
        own = Path(group.lstrip("/"))
        for file in (root / folder / name for folder in (own, *own.parents) for name in names):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int(file.read_text())


def spare_address_space() -> None:
    """Keep the allocators from reserving what would count against a cap. It holds for the whole process.

    Arrow's own allocator reserves memory in large steps and keeps it. glibc does so for each thread, which
    only matters under ``ulimit -v`` or ``-d``.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        import ctypes
        import resource

        limits = {resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
        if limits != {resource.RLIM_INFINITY}:
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def require_room_for_results(n: int, p: int, q: int, penalised: bool = False) -> None:
    """Refuse a fit of `q` factors whose scores and loadings cannot fit, wherever the (n, p) data are."""
    sides = (n, _PER_SAMPLE), (p, _PENALISED_PER_FEATURE if penalised else _PER_FEATURE)
    needed = sum(count * (own + q * each) for count, (own, each) in sides)
    require_memory(
        needed,
        f"Fitting {counted(q, 'factor')} to {counted(n, 'sample')} × {counted(p, 'feature')}",
        "That is for the scores and loadings, which cannot stay on disk. Allow more memory, or fit fewer factors "
        f"(--factors) or {'features (--top)' if p > n else 'samples'}.",
    )


def require_memory(n_bytes: float, work: str, way_out: str) -> None:
    """Refuse `work` (such as "The 50,000 × 50,000 covariance") before it starts, if it cannot fit."""
    # Asking the system takes longer than a small allocation does.
    if n_bytes > 2**26 and n_bytes > (room := budget()):
        raise InputError(
            f"{work} needs about {n_bytes / 1e9:,.2f} GB of memory, and {room / 1e9:,.2f} GB is free. {way_out}"
        )
