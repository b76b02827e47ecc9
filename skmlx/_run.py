"""Run a script or a module as the interpreter would, under the patch."""

import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType

from skmlx._patch import patch_sklearn


def run(target: str, arguments: list[str], *, as_module: bool) -> None:
    """Make `target` this process's `__main__`.

    Unlike with `runpy.run_path` it stays so, for the threads and exit handlers that outlive its last line.
    """
    is_file = not as_module and pkgutil.get_importer(target) is None  # or else a folder or zip with a `__main__.py`
    if is_file and not os.path.exists(target):
        print(f"python -m skmlx run: can't open file {os.path.abspath(target)!r}: no such file", file=sys.stderr)
        sys.exit(2)
    if not as_module and not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(target)) if is_file else os.path.abspath(target)
    patch_sklearn()

    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.argv = ["-m" if as_module else target, *arguments]
    try:
        if is_file:
            path = os.path.join(os.getcwd(), target)
            loader = SourceFileLoader("__main__", path)
            vars(main).update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(loader.get_data(path), path, "exec"), vars(main))
        else:
            runpy._run_module_as_main(target if as_module else "__main__", as_module)  # type: ignore[attr-defined]
    except SystemExit:
        raise
    except BaseException as error:
        # Report it without our frames. Raising it again, unseen, gives Python's exit status, also for Ctrl-C.
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.excepthook = lambda *_: None
        raise
