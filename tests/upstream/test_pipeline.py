from tests.upstream.harness import adopt

globals().update(adopt("sklearn.tests.test_pipeline"))

EXPECTED_FAILURES = {
    "test_feature_union_array_api_support_tag": "the array API is not supported",
}
SLOW = ["*parallel*"]
