from tests.upstream.harness import adopt

globals().update(adopt("sklearn.linear_model.tests.test_logistic"))

EXPECTED_FAILURES = {
    "test_check_solver_option[LogisticRegression]": "every solver name takes every penalty",
    "test_dtype_match[*liblinear]": "float32 input gives float32 coefficients with every solver name",
    "test_l1_ratio_None_deprecated": "penalty, l1_ratio=None and n_jobs are not deprecated here",
    "test_l1_ratio_non_elasticnet": "gives the same warning in other words",
    "test_large_sparse_matrix[*-liblinear]": "64-bit indices are accepted",
    "test_large_sparse_matrix[*-sag*]": "64-bit indices are accepted",
    "test_liblinear_dual_random_state": "the solver is deterministic, so seeds do not differ",
    "test_liblinear_with_large_values": "values above 1e30 are solved, not refused",
    "test_logistic_cv": "compares with LogisticRegressionCV, which stops further from the optimum",
    "test_logistic_cv_multinomial_score[neg_log_loss*": "compares with a fit that stops short of the optimum",
    "test_logistic_regression_callback_support": "expects the empty last task that scikit-learn's L-BFGS reports",
    "test_logistic_regression_callback_support_warning": "callbacks work with every solver name",
    "test_logisticregression_warns_with_n_jobs": "penalty, l1_ratio=None and n_jobs are not deprecated here",
    "test_logreg_predict_proba_multinomial": "calls the private _predict_proba_lr",
    "test_lr_penalty_l1ratio_incompatible": "gives the same warning in other words",
    "test_max_iter": "gives the same warning in other words",
    "test_newton_cholesky_fallback_to_lbfgs": "expects the warning of a fallback to L-BFGS, which is never needed",
    "test_penalty_deprecated[LogisticRegression]": "penalty, l1_ratio=None and n_jobs are not deprecated here",
}
UNRELATED = [
    "test_*array_api*",
    "test_logistic_regression_path_*",
    "test_logistic_cv_refit_false_non_elasticnet",
    "test_logistic_cv_mock_scorer",
    "test_logistic_cv_sparse",
    "test_logistic_regressioncv_class_weights",
    "test_LogisticRegressionCV_no_refit",
    "test_LogisticRegressionCV_elasticnet_attribute_shapes",
    "test_lr_cv_*",
    "test_passing_params_without_*",
    "test_logisticregressioncv_warns_*",
    "test_lr_scoring_warns",
    "test_get_default_scorer",
]
SLOW = [
    "test_multinomial_cv_iris",
    "test_LogisticRegressionCV_GridSearchCV_elastic_net",
]
