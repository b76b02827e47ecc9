"""Progress through `sklearn.callback`: users' callbacks, and the bar that `verbose=1` shows."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from sklearn.callback import ProgressBar

from skmlx._base.estimator import Estimator

FittedAttributes = Callable[[], dict[str, Any]]


@contextlib.contextmanager
def progress(
    estimator: Estimator, n_steps: int, *, fitted: FittedAttributes | None = None, bar: bool | None = None, **data: Any
) -> Iterator[Iterator[int]]:
    """Give the steps of a fit, which end early if a callback asks. Use it once, in a method under `fit_context`:

        with progress(self, self.max_iter, X=X, y=y) as steps:
            for epoch in steps: ...

    `fitted` returns the attributes that make the estimator usable as it stands, for callbacks that score it.
    `bar` overrides the estimator's `verbose`.
    """
    callbacks = getattr(estimator, "_skl_callbacks", [])
    if bar is None:
        bar = bool(getattr(estimator, "verbose", 0))
    own_bar = [ProgressBar()] if bar and not any(isinstance(callback, ProgressBar) for callback in callbacks) else []
    if not callbacks and not own_bar:
        yield iter(range(n_steps))
        return

    # A bar of our own is a root even inside a meta-estimator, which would otherwise be expected to set it up.
    parent = estimator.__dict__.pop("_parent_callback_ctx", None) if own_bar else None
    try:
        root = estimator.set_callbacks(*callbacks, *own_bar)._init_callback_context(max_subtasks=n_steps)
    finally:
        estimator.set_callbacks(*callbacks)
        if parent is not None:
            estimator._parent_callback_ctx = parent

    def steps() -> Any:
        for step in range(n_steps):
            task = root.subcontext(task_name="iteration")
            task.call_on_fit_task_begin(estimator=estimator, reconstruction_attributes=fitted if step else None, **data)
            try:
                yield step
            except GeneratorExit:  # the loop was left with `break`
                if completed:
                    task.call_on_fit_task_end(estimator=estimator, reconstruction_attributes=fitted, **data)
                raise
            if task.call_on_fit_task_end(estimator=estimator, reconstruction_attributes=fitted, **data):
                return

    root.call_on_fit_task_begin(estimator=estimator, **data)
    completed = False
    with contextlib.closing(steps()) as iterator:
        yield iterator
        completed = True
    root.call_on_fit_task_end(estimator=estimator, reconstruction_attributes=fitted, **data)
