from tests.upstream.harness import adopt

globals().update(adopt("sklearn.linear_model.tests.test_base"))

EXPECTED_FAILURES = {
    "test_inplace_data_preprocessing[*-None]": "expects copy_X=False to overwrite X, which is never modified",
    "test_raises_value_error_if_positive_and_sparse": "positive=True works on sparse X",
}
UNRELATED = [
    "test_*preprocess_data*",
    "test_preprocess_copy_data_no_checks",
    "test_rescale_data",
    "test_fused_types_make_dataset",
    "test_predict_proba_lr_large_values",
]
