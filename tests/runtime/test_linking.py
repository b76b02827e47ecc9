"""The shortened pipeline, beside the stock one that other libraries use in the same process."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numba.core.postproc import PostProcessor

from skmlx._runtime.linking import KernelCompiler


def compiled(function, **options):
    return numba.njit(function, pipeline_class=KernelCompiler, **options)


def test_a_failed_compilation_leaves_numba_as_it_was():
    before = numba.types.Function.get_call_type, PostProcessor.run, gc.isenabled()
    with pytest.raises(TypingError):
        compiled(lambda x: x.nothing, _nrt=False)(1)
    assert (numba.types.Function.get_call_type, PostProcessor.run, gc.isenabled()) == before


def test_another_thread_defines_a_stencil_while_a_kernel_compiles():
    stencils = []

    def meanwhile():
        pass

    @numba.extending.overload(meanwhile)
    def define_stencil():
        with ThreadPoolExecutor() as pool:
            stencils.append(pool.submit(numba.stencil, lambda x: x[0] + x[1]).result())
        return lambda: None

    compiled(lambda: meanwhile(), _nrt=False)()
    assert stencils[0](np.arange(4)).tolist() == [1, 3, 5, 0]


def test_a_kernel_that_allocates_lets_go_of_its_arrays():
    array = np.ones(3)
    alive = weakref.ref(array)
    assert compiled(lambda x: (x[1:] + 1).sum())(array) == 4
    del array
    assert alive() is None


def test_an_overload_inherits_fast_math_only_from_its_own_caller():
    def is_nan(x):
        return x != x

    numba.extending.register_jitable(is_nan)
    compiled(lambda x: is_nan(x), _nrt=False, fastmath=False)(0.0)
    numba.njit(lambda x: is_nan(x), fastmath=True)(0.0)
    assert compiled(lambda x: is_nan(x), _nrt=False, fastmath=False)(np.nan)
