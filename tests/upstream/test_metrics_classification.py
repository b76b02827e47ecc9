from tests.upstream.harness import adopt

globals().update(adopt("sklearn.metrics.tests.test_classification"))

EXPECTED_FAILURES = {"test_confusion_matrix_dtype": "expects totals past 2**63 to wrap around; ours become floats"}
UNRELATED = [
    "test_*array_api*",
    "test__check_targets*",
    "test_average_precision_*",
    "test_*brier_score*",
    "test_*classification_report*",
    "test_hinge_loss_*",
    "test_*jaccard_score*",
    "test_likelihood_ratios*",
    "test_*log_loss*",
    "test_matthews_corrcoef*",
    "test_multilabel_confusion_matrix_*",
]
SLOW = ["test_classification_metric_division_by_zero_nan_validation"]
