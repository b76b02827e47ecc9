from tests.upstream.harness import adopt

globals().update(adopt("sklearn.linear_model.tests.test_sgd"))

EXPECTED_FAILURES = {
    "test_average_binary_computed_correctly[Sparse*": "expects a sparse container to damp the intercept",
    "test_average_sparse[Sparse*": "expects a sparse container to damp the intercept",
    "test_late_onset_averaging_reached[Sparse*": "expects a sparse container to damp the intercept",
    "test_sgd_averaged_computed_correctly[Sparse*": "expects a sparse container to damp the intercept",
    "test_sgd_averaged_partial_fit[Sparse*": "expects a sparse container to damp the intercept",
    "test_sgd_multiclass_average[Sparse*": "expects a sparse container to damp the intercept",
    "test_sgd_proba[Sparse*": "expects the reversed scores that a damped intercept gives on sparse X",
    "test_class_weights": "holds for about 7 seeds in 8, in scikit-learn too, but not for ours",
    "test_sample_weights": "holds for about 7 seeds in 8, in scikit-learn too, but not for ours",
    "test_multi_core_gridsearch_and_early_stopping": "its score depends on the seed, in scikit-learn too",
    "test_loss_function_epsilon": "writes to loss_functions, a table of scikit-learn's Cython classes",
    "test_sgd_predict_proba_method_access": "reads loss_functions, a table of scikit-learn's Cython classes",
    "test_partial_fit_weight_class_balanced": "raises the same error in other words",
    "test_plain_has_no_average_attr[*Classifier]": "reads private attributes",
    "test_plain_has_no_average_attr[*Regressor]": "reads private attributes",
    "test_power_t_limits[*Classifier]": "a negative power_t is not deprecated here",
    "test_power_t_limits[*Regressor]": "a negative power_t is not deprecated here",
    "test_sgd_error_on_zero_validation_weight": "rows of zero weight are dropped before the split",
    "test_tol_parameter": "gives the same warning in other words",
    "test_underflow_or_overflow": "raises the same error in other words",
    "test_validation_mask_correctly_subsets": "spies on scikit-learn's private callback",
}
UNRELATED = [
    "test_*oneclass*",
    "test_*one_class*",
    "test_ocsvm_*",
    "test_loss_hinge",
    "test_gradient_squared_hinge",
    "test_loss_modified_huber",
    "test_loss_epsilon_insensitive",
    "test_loss_squared_epsilon_insensitive",
]
SLOW = [
    "test_SGDClassifier_fit_for_all_backends",
]
