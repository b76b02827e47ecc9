"""Time and memory of one call, without compilation and without another library's threads."""

import time
import tracemalloc

from numba.core import event


def _warm_calls(measure, call):
    """`measure(call)`, again and again, but for the calls in which Numba compiled or loaded a kernel."""
    while True:
        with event.install_recorder("numba:compiler_lock") as compilations:
            result = measure(call)
        if not compilations.buffer:
            yield result


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def warm_seconds(call):
    return _warm_calls(_seconds, call)


def best_seconds(call, budget, min_calls):
    """The fastest of up to 20 calls, which stop once they have taken `budget` seconds."""
    times = []
    for seconds in warm_seconds(call):
        times.append(seconds)
        if (sum(times) > budget and len(times) >= min_calls) or len(times) == 20:
            return min(times)


def peak_bytes(call):
    """tracemalloc sees what NumPy and Numba allocate, which is all of ours and not all of a peer's."""
    call()  # tracing would slow a compilation down
    return next(_warm_calls(_bytes, call))
