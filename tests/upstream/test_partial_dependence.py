from tests.upstream.harness import adopt

globals().update(adopt("sklearn.inspection.tests.test_partial_dependence"))

EXPECTED_FAILURES = {
    "test_recursion_decision_tree_vs_forest_and_gbdt": "needs ties to fall alike in a tree and in boosting",
}
SLOW = ["*"]
