"""How much more memory this process can take without being refused, swapped out or ended."""

import sys
from pathlib import Path

# Where a container shows its limit, in the two versions of Linux's control groups.
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def free_memory() -> int:
    """In bytes: the least of what the machine, the container and the process's own limits leave."""
    import psutil

    used = psutil.Process().memory_info()
    rooms = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        from resource import RLIM_INFINITY, RLIMIT_AS, RLIMIT_DATA, getrlimit

        for kind, taken in (RLIMIT_AS, used.vms), (RLIMIT_DATA, used.data):
            if (limit := getrlimit(kind)[0]) != RLIM_INFINITY:
                rooms.append(limit - taken)
        stated = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
        rooms += [int(limit) - used.rss for limit in stated if limit != "max"]
    return max(int(min(rooms)), 0)
