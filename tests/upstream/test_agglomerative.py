from tests.upstream.harness import adopt

globals().update(adopt("sklearn.cluster.tests.test_hierarchical"))

UNRELATED = [
    "test_*linkage_tree*",
    "test_*_vs_scipy*",
    "test_linkage_misc",
    "test_ward_agglomeration",
    "test_ward_tree_children_order",
    "test_mst_linkage_core_memory_mapped",
    "test_int_float_dict",
    "test_n_components",
    "test_affinity_passed_to_fix_connectivity",
]
