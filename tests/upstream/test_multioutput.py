from tests.upstream.harness import adopt

globals().update(adopt("sklearn.tests.test_multioutput"))

EXPECTED_FAILURES = {
    "test_multiclass_multioutput_estimator_predict_proba": "pins 7 digits of a fit that stops short of the optimum",
}
SLOW = ["*"]
