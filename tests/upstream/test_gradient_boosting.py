from tests.upstream.harness import adopt

globals().update(adopt("sklearn.ensemble.tests.test_gradient_boosting"))

EXPECTED_FAILURES = {
    "test_max_feature_regression": "it calls the private _loss",
    "test_huber_overfit": "it reads the private _loss",
    "test_oob_improvement": "it pins the values that scikit-learn's random subsamples give",
    "test_*verbose_output": "verbose shows a progress bar, not a table",
    "test_squared_error_exact_backward_compat": "its splits tie exactly, and it pins how scikit-learn's rounding fell",
    "test_multinomial_error_exact_backward_compat": "it pins a probability of 9e-8 to within 9e-16",
}
UNRELATED = ("test_feature_importance_regression", "test_safe_divide")  # the first needs a download
