from typing import NamedTuple

import pytest
from sklearn.callback import ProgressBar
from sklearn.pipeline import make_pipeline

from skmlx._base.estimator import FORMAT, Estimator
from skmlx._base.progress import progress
from skmlx._base.sklearn_private import fit_context


class Tally(NamedTuple):
    steps: int


class Counter(Estimator):
    _parameter_constraints = {}
    _records = {"tally_": Tally}

    def __init__(self, verbose=0):
        self.verbose = verbose

    @fit_context(prefer_skip_nested_validation=True)
    def fit(self, X, y=None):
        with progress(self, 9, fitted=lambda: {"tally_": Tally(step + 1)}, X=X) as steps:
            for step in steps:
                if step == 4:
                    break
        self.tally_, self._cached_view = Tally(step + 1), object()
        return self


class Recorder:
    def __init__(self, stop_at=None):
        self.seen, self.stop_at = [], stop_at

    def setup(self, estimator, context):
        self.seen.append("setup")

    def teardown(self, estimator, context):
        self.seen.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.seen.append("(")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.seen.append(fitted_estimator.tally_.steps)
        return self.seen[-1] == self.stop_at


def test_callbacks_see_every_step_and_can_stop_the_fit():
    whole, stopping = Recorder(), Recorder(stop_at=2)
    Counter().set_callbacks(whole).fit([[0]])
    assert whole.seen == ["setup", "(", "(", 1, "(", 2, "(", 3, "(", 4, "(", 5, 5, "teardown"]
    assert Counter().set_callbacks(stopping).fit([[0]]).tally_.steps == 2


@pytest.mark.parametrize(
    "wrap", [lambda m: m, make_pipeline, lambda m: make_pipeline(m).set_callbacks(ProgressBar())], ids=range(3)
)
def test_verbose_shows_one_bar_and_leaves_nothing_behind(capsys, wrap):
    model = Counter(verbose=1)
    wrap(model).fit([[0]])
    assert capsys.readouterr().out.count("Counter - fit") == 1
    assert model.__getstate__() == {"verbose": 1, "tally_": {"steps": 5}, "_skmlx_format": FORMAT}


def test_state_is_restored_unless_its_format_is_newer():
    state, copy = Counter().fit([[0]]).__getstate__(), Counter()
    copy.__setstate__(state)
    assert copy.tally_.steps == 5
    with pytest.raises(ValueError, match="Upgrade skmlx"):
        copy.__setstate__(state | {"_skmlx_format": FORMAT + 1})
