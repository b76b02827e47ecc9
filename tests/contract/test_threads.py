"""One seed gives one model, on any number of threads and in a forked child."""

import multiprocessing
from unittest import mock

import pytest

from skmlx._runtime import threads
from tests.contract.probes import answers, assert_same, examples
from tests.contract.registry import each_case


def outcome(case, n_jobs):
    X, y = examples(case, *case.large)
    return answers(case.make(n_jobs=n_jobs, max_iter=5).fit(X, y), X)


@each_case("threads", text=None)
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_threads_and_forks_change_nothing(case):
    with mock.patch.object(threads._pool, "invite", wraps=threads._pool.invite) as invite:
        alone = outcome(case, 1)
        assert not invite.called
        shared = outcome(case, 3)
        assert invite.called
    with multiprocessing.get_context("fork").Pool(1) as pool:
        forked = pool.apply_async(outcome, (case, 2)).get(300)
    if "one_model" in case.excuses:
        assert {name: values.shape for name, values in forked.items()} == {
            name: values.shape for name, values in alone.items()
        }
    else:
        assert_same(shared, alone)
        assert_same(forked, alone)
