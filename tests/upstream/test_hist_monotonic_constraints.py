from tests.upstream.harness import adopt

globals().update(adopt("sklearn.ensemble._hist_gradient_boosting.tests.test_monotonic_constraints"))

UNRELATED = ["test_nodes_values", "test_bounded_value_min_gain_to_split"]  # these drive scikit-learn's own grower
