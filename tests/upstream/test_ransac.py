from tests.upstream.harness import adopt

globals().update(adopt("sklearn.linear_model.tests.test_ransac"))
