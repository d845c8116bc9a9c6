"""How much memory the work may use, and the refusal of work that needs more."""

import os
from pathlib import Path

from loadstone.errors import InputError

BUDGET_VARIABLE = "LOADSTONE_MEMORY_GB"
_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def budget() -> int:
    """Return the bytes that this process may still allocate.

    That is the least of the machine's available memory and of what is left under the container's limit,
    the process's own limits (``ulimit -v`` and ``-d``) and ``LOADSTONE_MEMORY_GB``.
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
        limits = [path.read_text().strip() for path in _CGROUP_LIMITS if path.exists()]
        room += [int(limit) - used.rss for limit in limits if limit.isdigit()]
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
    return max(min(room), 0)


def require_memory(n_bytes: float, work: str, way_out: str) -> None:
    """Refuse `work` (such as "The 50,000 × 50,000 covariance") before it starts, if it cannot fit."""
    # Asking the system takes longer than a small allocation does.
    if n_bytes > 2**26 and n_bytes > (room := budget()):
        raise InputError(
            f"{work} needs about {n_bytes / 1e9:,.2f} GB of memory, and {room / 1e9:,.2f} GB is free. {way_out}"
        )
