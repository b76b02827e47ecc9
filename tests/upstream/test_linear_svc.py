from tests.upstream.harness import adopt

# The tests of scikit-learn's other support vector machines share the module.
_ABOUT_LINEAR_SVC = (
    "linearsvc",
    "linear_svc",
    "linear_svm",
    "liblinear",
    "crammer_singer",
    "test_weight",
    "test_auto_weight",
)
globals().update(
    (name, value)
    for name, value in adopt("sklearn.svm.tests.test_svm").items()
    if not name.startswith("test_") or any(part in name for part in _ABOUT_LINEAR_SVC)
)

EXPECTED_FAILURES = {"test_linear_svm_convergence_warnings": "gives the same warning in other words"}
