"""Compile every CUDA kernel to PTX, with no card, for the arguments that it was given in the simulator."""

import importlib
import pickle
import pkgutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numba.cuda.dispatcher

import skmlx
from skmlx._runtime import cuda

if __name__ == "__main__":
    numba.cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
    for module in pkgutil.walk_packages(skmlx.__path__, "skmlx."):
        importlib.import_module(module.name)
    for kernel in cuda.Kernel.every:
        name = f"{kernel.function.__module__} {kernel.function.__qualname__}"
        if len(sys.argv) > 2 and sys.argv[2] not in name:
            continue
        launch = Path(sys.argv[1], name)
        assert launch.exists(), f"No test runs {name} in the simulator."
        signature = tuple(map(numba.typeof, pickle.loads(launch.read_bytes())))
        ptx, _ = cuda.cuda.compile_ptx(kernel.function, signature, cc=(9, 0), launch_bounds=kernel.max_threads)
        assert ".entry" in ptx
        print("compiled", name)
