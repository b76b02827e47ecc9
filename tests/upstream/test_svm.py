from tests.upstream.harness import adopt

globals().update(adopt("sklearn.svm.tests.test_svm"))

UNRELATED = [
    "test_*linearsv*",
    "test_*liblinear*",
    "test_oneclass*",
    "test_*[*OneClassSVM*]",
    "test_crammer*",
    "test_linear_svm*",
    "test_dual_auto*",
    "test_lsvc*",
    "test_*[*NuSV*]",
]
EXPECTED_FAILURES = {
    "test_tweak_params": "writes the private `_dual_coef_`",
    "test_svc_raises_error_internal_representation": "writes the private `_n_support`",
    "test_negative_sample_weights_mask_all_samples[*-SV*]": "refuses the same weights in other words",
    "test_negative_weights_svc_leave_just_one_label": "refuses the same weights for being negative",
    "test_negative_weight*[partial-mask-label-1-SVC]": "expects a negative weight to count as zero, where we refuse it",
    "test_svr_errors": "expects `fit` to accept a kernel matrix of the wrong shape",
    "test_custom_kernel_not_array_input[SVR]": "expects the same last bit from two orders of summation",
    "test_bad_input": "expects a model that was fitted on dense rows to refuse sparse ones",
    "test_libsvm_convergence_warnings": "gives the same warning in other words",
    "test_svc_ovr_tie_breaking[*-SVC]": "needs `predict` and `decision_function` to disagree on an exact zero",
    "test_probability_raises_futurewarning[*-SVC-SVC]": "expects `probability` to be deprecated",
    "test_svc_nusvc_probA_probB_deprecated[SVC]": "expects `probability` to be deprecated",
}
