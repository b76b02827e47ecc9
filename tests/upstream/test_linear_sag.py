from tests.upstream.harness import adopt

globals().update(adopt("sklearn.linear_model.tests.test_sag"))

EXPECTED_FAILURES = {
    "test_sag_classifier_computed_correctly": "compares with SAG cut short of the optimum",
    "test_sag_multiclass_computed_correctly": "compares with SAG cut short of the optimum",
    "test_binary_classifier_class_weight": "compares with SAG cut short of the optimum",
    "test_classifier_single_class": "raises the same error in other words",
    "test_sag_classifier_raises_error": "raises the same error in other words",
    "test_step_size_alpha_error": "expects SAG's step size to divide by zero, where we solve the problem",
}
SLOW = ["*"]
