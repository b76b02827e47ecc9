from tests.upstream.harness import adopt

globals().update(adopt("sklearn.compose.tests.test_target"))
