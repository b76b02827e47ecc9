from tests.upstream.harness import adopt

globals().update(adopt("sklearn.metrics.tests.test_common"))

UNRELATED = [
    "test_*array_api*",
    "test_continuous_*",
    "test_*regression*",
    *(f"test_*[*{metric}*]" for metric in ("average_precision", "brier", "curve", "jaccard", "_loss", "roc_auc")),
]
