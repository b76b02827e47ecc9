from tests.upstream.harness import adopt

globals().update(adopt("sklearn.mixture.tests.test_bayesian_mixture"))

EXPECTED_FAILURES = {"test_compare_covar_type": "calls the private `_check_parameters` and `_initialize_parameters`"}
UNRELATED = ["test_log_dirichlet_norm", "test_log_wishart_norm"]
