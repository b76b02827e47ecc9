from tests.upstream.harness import adopt

globals().update(adopt("sklearn.cluster.tests.test_k_means"))

EXPECTED_FAILURES = {
    "test_kmeans_init_auto_with_initial_centroids[KMeans-*]": "reads the private `_n_init`",
    "test_n_init_auto[KMeans-*]": "reads the private `_n_init`",
    "test_kmeans_verbose": "expects printed lines, where `verbose` shows a progress bar",
    "test_warning_elkan_1_cluster": "expects a warning that Elkan's method cannot make one cluster, which ours can",
    "test_sample_weight_init": "calls the private `_init_centroids`",
    "test_sample_weight_zero": "calls the private `_init_centroids`",
}
UNRELATED = [
    "test_*[*MiniBatchKMeans*]",
    "test_minibatch*",
    "test_kmeans_plusplus*",
    "test_relocate_empty_clusters",
    "test_euclidean_distance",
    "test_inertia",
    "test_is_same_clustering",
    "test_k_means_function",
]
