"""The cores that there are, and processes that use them."""

import math
import multiprocessing
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use, which in a container are fewer than the host's."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        with suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
            quota, period = (int(n) for file in files for n in (cgroup / file).read_text().split())
            if quota > 0:
                cores = min(cores, math.floor(quota / period))
    return max(1, cores)


def exit_with_parent() -> None:
    """For a worker process, which would otherwise live on after its parent is killed."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
