from tests.upstream.harness import adopt

globals().update(adopt("sklearn.linear_model.tests.test_ridge"))

EXPECTED_FAILURES = {
    "test_lbfgs_solver_error": "positive=True is solved directly, so no tolerance is too tight",
    "test_n_iter": "n_iter_ is 1, not None, after a direct solve",
    "test_regularization_limits_ridge_gcv[csr_*-svd-*]": "gcv_mode='svd' on sparse X is not deprecated here",
    "test_ridge_fit_intercept_sparse_error": "every solver name fits an intercept on sparse X",
    "test_ridge_fit_intercept_sparse_sag": "expects a warning that sag converges slowly, but it is solved exactly",
    "test_ridge_individual_penalties": "raises the same error in other words",
    "test_ridgecv_alphas_validation[*TypeError*RidgeCV]": "raises the same error in other words",
}
UNRELATED = [
    "test_*array_api*",
    "test_primal_dual_relationship",
    "test_ridge_regression_convergence_fail",
    "test_X_CenterStackOp",
    "test_compute_gram",
    "test_compute_covariance",
    "test_check_gcv_mode_choice",
    "test_ridge_classifier_with_scoring",
    "test_ridge_regression_custom_scoring",
    "test_class_weights_cv",
    "test_ridge_classifier_cv_store_cv_results",
    "test_ridge_regression_check_arguments_validity",
    "test_ridge_regression_dtype_stability",
    "test_lbfgs_solver_consistency",
]
SLOW = [
    "test_ridge_cv_results_predictions",
    "test_ridge_gcv_vs_ridge_loo_cv",
    "test_ridge_gcv_sample_weights",
]
