from tests.upstream.harness import adopt

globals().update(adopt("sklearn.mixture.tests.test_gaussian_mixture"))

EXPECTED_FAILURES = {
    "test_check_weights": "expects a message in which the largest and the smallest weight are swapped",
    "test_gaussian_mixture_setting_best_params": "needs rounding to hide that a component of one row has no variance",
    "test_gaussian_mixture_precisions_init": "calls the private `_set_parameters`",
    "test_gaussian_mixture_all_init_does_not_*": "counts calls of the private `_estimate_gaussian_parameters`",
}
UNRELATED = ["*suffstat*", "test_compute_log_det_cholesky", "test_gaussian_mixture_log_probabilities", "*array_api*"]
