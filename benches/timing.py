"""Times calls side by side, and prints how they compare."""

import gc
import threading
import time

import psutil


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


def peak_megabytes(run):
    """How far resident memory rises during a run, sampled every millisecond."""
    gc.collect()
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.001):
            sizes[1:] = [max(sizes[-1], process.memory_info().rss)]

    watcher = threading.Thread(target=watch)
    watcher.start()
    run()
    done.set()
    watcher.join()
    return (sizes[-1] - sizes[0]) / 1e6


def shown(time):
    return (
        f"{time:8.2f} s "
        if time >= 1
        else f"{time * 1e3:8.2f} ms"
        if time >= 1e-3
        else f"{time * 1e6:8.2f} µs"
    )


def compare(label, ours, peers, per=1):
    """``peers`` maps a name to a call or a time, and the least ratio of its time to ours that we aim for."""
    own = seconds(ours)
    print(f"{label:58} {shown(own / per)}", flush=True)
    for name, (run, target) in peers.items():
        time = seconds(run) if callable(run) else run
        verdict = (
            "" if target is None else f"target {target:.3g}x: {'met' if time / own >= target else 'MISSED'}"
        )
        print(f"    {name:54} {shown(time / per)} {time / own:8.2f}x  {verdict}", flush=True)
