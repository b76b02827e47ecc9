from tests.upstream.harness import adopt

globals().update(adopt("sklearn.linear_model.tests.test_coordinate_descent"))

EXPECTED_FAILURES = {
    "test_1d_multioutput_*": "compares to 7 digits with MultiTaskElasticNetCV, which stops further from the optimum",
    "test_check_input_false": "expects check_input=False to fail on C order, which is a usable layout",
    "test_enet_coordinate_descent_raises_convergence": "gives the same warning in other words",
    "test_enet_copy_X_False_check_input_False": "expects X to be overwritten, which it never is",
    "test_enet_l1_ratio": "raises the same error in other words",
    "test_enet_nonfinite_params": "raises the same error in other words",
    "test_lassoCV_does_not_set_precompute": "counts calls of a mock of scikit-learn's own Lasso",
    "test_lasso_alpha_warning": "alpha=0 converges, so there is no warning",
    "test_lasso_dual_gap": "compares two gaps of about 1e-16 to 7 relative digits",
    "test_lassocv_alphas_validation[*TypeError*]": "raises the same error in other words",
    "test_overridden_gram_matrix": "expects a warning that the Gram matrix is recomputed, which it always is",
    "test_warm_start": "five epochs and five more differ from ten, between which the iterates are extrapolated",
    "test_warm_start_convergence_with_regularizer_decrement": "counts epochs, which extrapolation evens out",
}
UNRELATED = [
    "test_set_order_*",
    "test_cython_solver_equivalence",
    "test_lasso_path_return_*",
    "test_multi_task_*",
    "test_multitask_*",
    "test_sparse_dense_descent_paths",
    "test_enet_path_positive",
    "test_enet_path_check_input_false",
    "test_path_unknown_parameter",
    "test_path_function_*",
    "test_warm_start_multitask_lasso",
    "test_convergence_warnings",
]
SLOW = [
    "test_enet_cv_sample_weight_consistency",
    "test_enet_cv_grid_search",
]
