from tests.upstream.harness import adopt

globals().update(adopt("sklearn.ensemble._hist_gradient_boosting.tests.test_gradient_boosting"))

_PREDICTORS = "reads the nodes in `_predictors`; our trees are in one store"
_NO_LIMIT = "expects an error for more categories than `max_bins`; we take any number"
EXPECTED_FAILURES = {
    "test_should_stop": "calls the private `_should_stop`",
    "test_binning_train_validation_are_separated": "reads the private `_bin_mapper`",
    "test_small_trainset": "calls the private `_get_small_trainset`",
    "test_check_interaction_cst": "calls the private `_check_interaction_cst`",
    "test_early_stopping_with_sample_weights": "counts the calls of a mocked private `_raw_predict`",
    "test_raw_predict_is_called_with_custom_scorer": "counts the calls of a mocked private `_raw_predict`",
    "test_dataframe_categorical_results_same_as_ndarray": "reads the private `_preprocessor`",
    "test_max_depth_max_leaf_nodes": _PREDICTORS,
    "test_single_node_trees": _PREDICTORS,
    "test_categorical_encoding_strategies": _PREDICTORS,
    "test_categorical_different_order_same_model": _PREDICTORS,
    "test_categorical_bad_encoding_errors": _NO_LIMIT,
    "test_dataframe_categorical_errors": _NO_LIMIT,
    "test_categorical_spec_errors_with_feature_names": "matches the wording of the error for an unknown column name",
}
