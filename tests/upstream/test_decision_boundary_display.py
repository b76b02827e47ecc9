from tests.upstream.harness import adopt

globals().update(adopt("sklearn.inspection._plot.tests.test_boundary_decision_display"))

SLOW = ["*"]
