from tests.upstream.harness import adopt

globals().update(adopt("sklearn.metrics.tests.test_score_objects"))

SLOW = ["*"]
