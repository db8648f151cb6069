"""Times calls side by side, and prints how they compare."""

import ctypes
import gc
import math
import platform
import sys
import time
from pathlib import Path


def seconds(run, budget=1.0):
    """The best of the runs that fit in the budget, once the last contestant's threads sleep."""
    gc.collect()
    time.sleep(0.15)
    times, deadline = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        if times[-1] > 3 * budget:
            break
    return min(times)


def resident(field="VmRSS"):
    """One of Linux's figures for this process's memory, in megabytes; NaN elsewhere."""
    lines = Path("/proc/self/status").read_text().splitlines() if sys.platform == "linux" else []
    return next((int(line.split()[1]) * 1024 / 1e6 for line in lines if line.startswith(field)), math.nan)


def peak_megabytes(run):
    """How far resident memory rises during a run."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # or the run would be handed freed memory unseen
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident()
    run()
    return resident("VmHWM") - before


def shown(time):
    return (
        f"{time:8.2f} s "
        if time >= 1
        else f"{time * 1e3:8.2f} ms"
        if time >= 1e-3
        else f"{time * 1e6:8.2f} µs"
    )


def measured(run):
    """A call's time and, as text, its peak memory. A time that is known already stands for itself."""
    if not callable(run):
        return run, " " * 9
    memory = peak_megabytes(run)
    return seconds(run), f"{memory:6.0f} MB"


def compare(label, ours, peers, per=1):
    """``peers`` maps a name to a call or a time, and the least ratio of its time to ours that we aim for."""
    own, memory = measured(ours)
    print(f"{label:58} {shown(own / per)} {memory}", flush=True)
    for name, (run, target) in peers.items():
        time, memory = measured(run)
        verdict = (
            "" if target is None else f"target {target:.3g}x: {'met' if time / own >= target else 'MISSED'}"
        )
        print(f"    {name:54} {shown(time / per)} {memory} {time / own:8.2f}x  {verdict}", flush=True)
