import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from skmlx._engines.trees.predict import Predictor
from skmlx._engines.trees.store import CATEGORICAL, LEAF, MISSING_RIGHT, TreeStore, concatenate
from skmlx._engines.trees.survey import rows_in_cells, survey
from skmlx.ensemble import XGBRegressor

NUMBERS = np.array([-np.inf, -1e30, -1.5, -0.0, 0.0, 2.0**-140, 1.0, 1 + 2.0**-40, 7.0, np.inf])
N_CATEGORIES = 40


def random_tree(rng, n_splits, n_numeric, n_categorical, n_values, lopsided=False):
    n_nodes = 2 * n_splits + 1
    feature, child, leaves = np.full(n_nodes, LEAF, np.int32), np.zeros(n_nodes, np.int32), [0]
    for left in range(1, n_nodes, 2):
        node = leaves.pop(-1 if lopsided else rng.integers(len(leaves)))
        feature[node], child[node] = rng.integers(n_numeric + n_categorical), left
        leaves += [left, left + 1]
    child[leaves] = rng.permutation(len(leaves))
    is_category = feature >= n_numeric
    threshold = np.where(is_category, 2 * np.cumsum(is_category) - 2, rng.choice(NUMBERS, n_nodes))
    flags = (rng.integers(2, size=n_nodes) * MISSING_RIGHT + is_category * CATEGORICAL).astype(np.uint8)
    bits = rng.integers(2**32, size=2 * is_category.sum(), dtype=np.uint32)
    values = rng.normal(size=(len(leaves), n_values))
    return TreeStore(np.array([0, n_nodes]), feature, threshold, child, flags, bits, values)


def naive_leaf(store, tree, row):
    root = node = store.tree_start[tree]
    while store.feature[node] != LEAF:
        value, threshold = float(row[store.feature[node]]), store.threshold[node]
        if np.isnan(value):
            right = store.flags[node] & MISSING_RIGHT
        elif store.flags[node] & CATEGORICAL:
            right = store.category_bits[int(threshold) + int(value) // 32] >> int(value) % 32 & 1
        else:
            right = value > threshold
        node = root + store.child[node] + bool(right)
    return node - root


@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([1, 3, 4, 9, 70]),
    n_categorical=st.sampled_from([0, 2]),
    n_values=st.sampled_from([1, 3]),
    n_groups=st.sampled_from([1, 2]),
    missing=st.sampled_from([0, 0.2]),
    container=st.sampled_from([np.array, np.asfortranarray, np.float32, sparse.csr_array]),
)
def test_agrees_with_a_naive_walk(seed, n_rows, n_categorical, n_values, n_groups, missing, container):
    rng = np.random.default_rng(seed)
    store = concatenate([random_tree(rng, n, 4, n_categorical, n_values, n == 25) for n in (3, 0, 40, 25, 1, 9)])
    X = np.c_[rng.choice(NUMBERS, (n_rows, 4)), rng.integers(N_CATEGORIES, size=(n_rows, n_categorical))]
    X[rng.random(X.shape) < missing] = np.nan
    X = container(X)
    trees = range(rng.integers(3), rng.integers(3, 7))
    dense = X.toarray() if sparse.issparse(X) else X
    leaves = np.array([[naive_leaf(store, tree, row) for tree in trees] for row in dense])
    expected = np.ones((n_rows, n_groups, n_values))
    for tree, reached in zip(trees, leaves.T, strict=True):
        expected[:, tree % n_groups] += store.values[store.child[store.tree_start[tree] + reached]]

    predictor, sums = Predictor(store, X.shape[1], n_groups), np.ones((n_rows, n_groups * n_values))
    predictor.add(X, sums, trees)
    assert (predictor.apply(X, trees) == leaves).all()
    assert (sums == expected.reshape(n_rows, -1)).all()


@pytest.mark.parametrize("n_categorical", [0, 20])
@pytest.mark.parametrize(("container", "lopsided"), [(np.asfortranarray, False), (sparse.csr_array, True)])
def test_so_do_the_walks_without_tiles(rng, monkeypatch, container, lopsided, n_categorical):
    """Those of a few trees on wide rows, and of long arms on sparse ones."""
    store = concatenate([random_tree(rng, 90, 80, n_categorical, 1, lopsided) for _ in range(3)])
    X = np.c_[rng.choice([*NUMBERS, np.nan], (150, 80)), rng.integers(N_CATEGORIES, size=(150, n_categorical))]
    X[rng.random(X.shape) < 0.8 * lopsided] = 0
    leaves = np.array([[naive_leaf(store, tree, row) for tree in (1, 2)] for row in X])
    monkeypatch.delattr(Predictor, "_tiles")
    predictor, sums = Predictor(store, X.shape[1], 2), np.zeros((150, 2))
    predictor.add(container(X), sums, range(1, 3))
    assert (predictor.apply(container(X), range(1, 3)) == leaves).all()
    assert (sums[:, ::-1] == store.values[store.child[store.tree_start[1:3] + leaves], 0]).all()


@pytest.mark.parametrize("absent", [0.0, np.nan])
@pytest.mark.parametrize("most_leaves", [64, 65])
def test_so_do_detours_in_trees_of_up_to_64_leaves(rng, monkeypatch, absent, most_leaves):
    sizes = 0, 1, 30, 63, 63, most_leaves - 1
    store = concatenate([random_tree(rng, n, 12, 0, 1, lopsided=tree == 4) for tree, n in enumerate(sizes)])
    rows, columns = (rng.random((5000, 12)) < 0.12).nonzero()
    X = sparse.csr_array((rng.choice([*NUMBERS, np.nan], len(rows)), (rows, columns)), (5000, 12))
    dense = np.full(X.shape, absent)
    dense[rows, columns] = X.data
    leaves = np.array([[naive_leaf(store, tree, row) for tree in range(1, 6)] for row in dense[-700:]])
    monkeypatch.delattr(Predictor, "_tiles" if most_leaves == 64 else "_take_detours")
    predictor = Predictor(store, 12, absent_is_missing=np.isnan(absent))
    assert (predictor.apply(X, range(1, 6))[-700:] == leaves).all()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_batch_size_and_threads_change_nothing(rng, container):
    predictor = Predictor(concatenate([random_tree(rng, 30, 5, 0, 1) for _ in range(10)]), 5)
    X = rng.choice(NUMBERS, (9001, 5))
    X[5000, 2] = np.nan
    X, together, apart = container(X), np.zeros((9001, 1)), np.zeros((9001, 1))
    predictor.add(X, together, n_threads=3)
    for start in range(0, 9001, 100):
        predictor.add(X[start : start + 100], apart[start : start + 100])
    assert (together == apart).all()


@pytest.mark.parametrize(
    ("field", "index", "value"),
    [("child", 0, 0), ("child", 0, 6), ("child", -1, 4), ("feature", 0, 3), ("feature", 0, -2), ("tree_start", 1, 9)],
)
def test_a_damaged_store_is_refused(rng, field, index, value):
    store = random_tree(rng, 3, 3, 0, 1)
    getattr(store, field)[index] = value
    with pytest.raises(ValueError, match="damaged"):
        Predictor(store, 3)


@pytest.mark.parametrize("decimals", [2, 9])
@pytest.mark.parametrize("rows", [None, np.arange(0, 3000, 2)])
def test_only_rows_in_a_thresholds_cell_matter_to_the_survey(rng, decimals, rows):
    X = np.c_[rng.normal(size=3000).round(decimals), 1 + rng.random(3000) * 1e-3]
    store = XGBRegressor(n_estimators=3).fit(X, np.sin(3 * X[:, 0]) + 1e3 * X[:, 1])._trees
    inside = rows_in_cells(store, X, rows)
    assert 0 < len(inside) < len(X) / 3
    assert (survey(store, X, inside, 1) == survey(store, X, rows, 1)).all()
    assert (survey(store, X, inside[:0], 1) != survey(store, X, rows, 1)).any()
