from sklearn.utils._test_common.instance_generator import INIT_PARAMS

from skmlx._base.estimator import STANDS_IN_FOR
from tests.upstream.harness import adopt, patched

with patched():  # these tests build each class from a table, which has the real ones
    INIT_PARAMS.update({ours: INIT_PARAMS[real] for ours, real in STANDS_IN_FOR.items() if real in INIT_PARAMS})
globals().update(adopt("sklearn.tests.test_metaestimators"))

SLOW = ["*"]
