from tests.upstream.harness import adopt

globals().update(adopt("sklearn.compose.tests.test_column_transformer"))

EXPECTED_FAILURES = {
    "test_column_transformer_get_set_params*": "lists every parameter of a scaler, to which ours adds `n_jobs`",
}
SLOW = ["*"]
