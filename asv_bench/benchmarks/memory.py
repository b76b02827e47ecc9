"""How far the resident set rises. asv's `peakmem` would be the peak of the imports and of making the data."""

import ctypes
import gc
import os
import re
import sys
from pathlib import Path

from numba.core import event

if sys.platform == "linux":
    os.register_at_fork(after_in_child=gc.freeze)  # or a collection copies every page of asv's fork server


def _peak_resident_bytes():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


class MemoryWatch:
    """Costs no time between its creation and `stop`, so the call that it watches can be timed too."""

    def __init__(self):
        self.compilation = event.RecordingListener()
        event.register("numba:run_pass", self.compilation)
        if sys.platform == "linux":
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed pages unseen
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            self.before = _peak_resident_bytes()

    def stop(self):
        """The rise in bytes, or None if Numba's compiler had a share in it."""
        event.unregister("numba:run_pass", self.compilation)
        if not self.compilation.buffer:
            return _peak_resident_bytes() - self.before if sys.platform == "linux" else float("nan")
        return None


def memory_rise(call):
    watch = MemoryWatch()
    call()
    return memory_rise(call) if (rise := watch.stop()) is None else rise
