import numpy as np
import pytest

from skmlx._runtime import on_demand, team
from skmlx._runtime.jit import kernel
from skmlx._warmup import boosting, trees


@on_demand.on_demand
def negate(values, index) -> bool:
    values[index] = -values[index]
    return values[index] > 1


@kernel
def make_positive(board, values, were_far):
    index = team.claim(board)
    while index >= 0:
        if values[index] < 0:
            were_far[index] = negate(values, index)
        if team.finish(board):
            team.publish(board, 0)
        index = team.claim(board)


def test_a_branch_is_compiled_when_reached_and_survives_an_interruption(monkeypatch):
    def run(values):
        were_far = np.zeros(len(values), bool)
        team.run(lambda board, _: make_positive(board, values, were_far), len(values), n_threads=3)
        return values.tolist(), were_far.tolist()

    def interrupt(signature):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(on_demand.KERNELS[negate], "compile", interrupt)
        assert run(np.arange(3)) == ([0, 1, 2], [False] * 3)
        with pytest.raises(KeyboardInterrupt):
            run(np.arange(-1, 10**5))
    assert run(np.arange(-2, 1)) == ([2, 1, 0], [True, False, False])


@pytest.mark.parametrize(("family", "engine"), [(boosting, ".boosting."), (trees, ".exact.")])
def test_warming_up_reaches_every_branch(family, engine):
    family.exercise()
    compiled = {f.__name__: len(own.signatures) for f, own in on_demand.KERNELS.items() if engine in f.__module__}
    assert set(compiled.values()) == {1}, compiled
