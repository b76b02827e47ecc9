from tests.upstream.harness import adopt

globals().update(adopt("sklearn.tests.test_calibration"))

SLOW = ["*"]
