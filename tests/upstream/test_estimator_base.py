from tests.upstream.harness import adopt

globals().update(adopt("sklearn.tests.test_base"))

EXPECTED_FAILURES = {
    "test_pickle_version_warning_*": "expects scikit-learn's version in a pickle, where ours has a format number",
}
