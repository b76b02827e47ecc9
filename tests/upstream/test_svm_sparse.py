from tests.upstream.harness import adopt

globals().update(adopt("sklearn.svm.tests.test_sparse"))

UNRELATED = ["test_sparse_oneclasssvm"]
EXPECTED_FAILURES = {"test_timeout": "gives the same warning in other words"}
