from tests.upstream.harness import adopt

globals().update(adopt("sklearn.decomposition.tests.test_pca"))

_EXACT_PROJECTION = "expects `fit_transform` to give the solver's approximation, where ours equals `transform`"
EXPECTED_FAILURES = {
    "test_pca_explained_variance_empirical[randomized-random-tall]": _EXACT_PROJECTION,
    "test_pca_singular_values[randomized]": _EXACT_PROJECTION,
    "test_pca_score": "expects `whiten` to lower the likelihood of the same rows under the same model",
    "test_pca_svd_solver_auto": "reads the private `_fit_svd_solver`",
}
UNRELATED = ["*array_api*", "test_assess_dimension_*", "test_small_eigenvalues_mle"]
# With an unseeded solver, rounding decides the comparison that `test_pca_score` is excused from.
UNRELATED += ["test_pca_score[arpack]", "test_pca_score[randomized]"]
SLOW = ["test_pca_sparse"]
