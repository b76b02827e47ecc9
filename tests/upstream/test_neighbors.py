from tests.upstream.harness import adopt

globals().update(adopt("sklearn.neighbors.tests.test_neighbors"))

_NO_MIXIN = "picks its argument by `issubclass` with a private mixin, and so asks for 500 neighbours of 100 rows"
EXPECTED_FAILURES = {
    "test_neigh_predictions_algorithm_agnosticity[*KNeighborsRegressor-*0-*00-*-100-100-10]": _NO_MIXIN,
    **{
        f"test_neigh_predictions_algorithm_agnosticity[*KNeighborsClassifier-*0-*00-{metric}-100-100-10]": _NO_MIXIN
        for metric in ("chebyshev", "cityblock", "euclidean", "l1", "l2", "manhattan", "minkowski")
    },
    "test_neighbors_validate_parameters[*KNeighbors*]": "haversine refuses three columns at fit, not first at predict",
    "test_neighbors_minkowski_semimetric_algo_*[*KNeighbors*]": "p < 1 is allowed: every algorithm is exact with it",
    **{
        f"test_neighbors_metrics[*{metric}]": "expects the k-d tree to refuse a metric that ours serves"
        for metric in ("haversine", "mahalanobis", "minkowski", "seuclidean")
    },
    "test_predict_sparse_ball_kd_tree": "expects trees to refuse sparse queries, which ours answer",
    "test_k_and_radius_neighbors_duplicates": "expects a tie between duplicates to go to the higher row",
    "test_auto_algorithm": "reads the private `_fit_method`",
}
UNRELATED = [
    "test_*[*RadiusNeighbors*]",
    "test_RadiusNeighbors*",
    "test_radius_neighbors_classifier*",
    "test_radius_neighbors_regressor",
    "test_radius_neighbors_predict_proba",
    "test_same_radius_neighbors_parallel",
    "test_is_sorted_by_data",
    "test_sort_graph_by_row_values*",
    "test_valid_metrics_has_no_duplicate",
]
SLOW = ["test_knn_forcing_backend[*loky*]"]
