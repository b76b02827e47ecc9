"""A disk cache for compiled kernels that survives edits, concurrent writers, damage and read-only disks.

Each specialisation is one file, renamed into place. Its first bytes are a checksum of the code and of the
sources that it was compiled from, so a stale or damaged file is simply a miss.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import compiler, config, serialize
from numba.core.caching import NullCache
from numba.core.environment import Environment
from numba.core.runtime import rtsys

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^ *from (skmlx[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CHECKSUM_BYTES = 32
_COMPILER_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT", "ENABLE_AVX")


def directory() -> Path:
    return Path(os.environ.get("SKMLX_CACHE_DIR") or platformdirs.user_cache_dir("skmlx")).expanduser()


def entries() -> list[Path]:
    return list(directory().glob("*.kernel"))


def is_writable() -> bool:
    with contextlib.suppress(OSError):
        directory().mkdir(parents=True, exist_ok=True, mode=0o700)
    return directory().is_dir() and os.access(directory(), os.W_OK)


@functools.cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """A source file's digest, and the skmlx files that it imports."""
    source = path.read_bytes()
    imported = []
    for module, names in _IMPORT.findall(source):
        base = _ROOT.joinpath(*module.decode().split("."))
        if base.is_dir():
            imported += [base / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names.decode())]]
        else:
            imported.append(base.with_suffix(".py"))
    return hashlib.sha256(source).digest(), [file for file in imported if file.is_file()]


@functools.cache
def _source_digest(path: Path) -> bytes:
    """Changes when the file does, or any skmlx file that it imports, however indirectly."""
    reached, waiting = {path}, [path]
    while waiting:
        new = set(_read(waiting.pop())[1]) - reached
        reached |= new
        waiting += new
    return b"".join(sorted(_read(file)[0] for file in reached))


def _without_module(environment: Environment) -> Environment:
    """Loading a callee's environment imports its module, for globals that only object mode reads.

    Numba's own modules take 50 ms. Of those, only `hashing` is needed, for the symbols that it defines.
    """
    module = environment.globals["__name__"]
    if not module.startswith("numba.") or module == "numba.cpython.hashing":
        return environment
    bare = Environment({"__name__": "numba"})
    bare.env_name, bare.consts[:] = environment.env_name, environment.consts
    return bare


class KernelCache(NullCache):
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, function: Callable[..., Any], compiler_version: str = "") -> None:
        self._name, self._compiler_version = f"{function.__module__}.{function.__qualname__}", compiler_version
        # Read now: by the first call the files may be newer than the code that was imported.
        self._sources = _source_digest(Path(function.__code__.co_filename))

    def _path(self, signature: Any, codegen: Any) -> Path:
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__, self._compiler_version
        settings = [getattr(config, name) for name in _COMPILER_SETTINGS]
        key = repr((self._name, str(signature), codegen.magic_tuple(), versions, settings))
        return directory() / f"{self._name.rpartition('.')[2]}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"

    def _checksum(self, path: Path, payload: bytes) -> bytes:
        return hashlib.sha256(self._sources + path.name.encode() + payload).digest()

    def read(self, signature: Any, codegen: Any) -> Any:
        path = self._path(signature, codegen)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        payload = content[_CHECKSUM_BYTES:]
        return pickle.loads(payload) if content[:_CHECKSUM_BYTES] == self._checksum(path, payload) else None

    def write(self, signature: Any, codegen: Any, compiled: Any) -> None:
        if not is_writable():
            return
        path, payload = self._path(signature, codegen), serialize.dumps(compiled)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            draft.write_bytes(self._checksum(path, payload) + payload)
            draft.replace(path)
        except OSError:  # a full disk costs the next process a compilation, and nothing else
            draft.unlink(missing_ok=True)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs; a full refresh would import the rest of the compiler
        compiled = self.read(signature, context.codegen())
        return compiled and compiler.CompileResult._rebuild(context, *compiled)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._name} embeds a pointer or a large global array, so it cannot be cached.")
        *parts, callees = result._reduce()
        self.write(signature, result.codegen, (*parts, tuple(map(_without_module, callees))))
