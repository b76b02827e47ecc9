from tests.upstream.harness import adopt

globals().update(adopt("sklearn.tests.test_naive_bayes"))

UNRELATED = ["test_*CategoricalNB*", "test_*ComplementNB*", "test_categorical*", "test_cnb", "*array_api*"]
EXPECTED_FAILURES = {
    "test_gnb_check_update_with_no_data": "calls the private `_update_mean_variance`",
    "test_discretenb_provide_prior": "expects a failed fit to leave its classes behind, where ours changes nothing",
    "test_alpha_vector": "calls the private `_check_alpha`",
    "test_check_alpha": "calls the private `_check_alpha`",
}
