"""Nearest-neighbour and radius searches in the k-d tree."""

from typing import Any

import numpy as np

from skmlx._engines.distances.blocks import LANES, as_queries, panel_totals
from skmlx._engines.distances.index import Index, Pairs, lanes_within, new_heaps, write_sorted
from skmlx._engines.distances.kdtree import Tree, build_tree, distance_to_box, n_inner
from skmlx._math import heaps, lane_heaps
from skmlx._math.distances import Formula, Minkowski, SteepMinkowski
from skmlx._math.lane_heaps import HEAP_LANES
from skmlx._runtime import simd
from skmlx._runtime.dispatch import entry_point
from skmlx._runtime.intrinsics import prefetch, select, trailing_zeros
from skmlx._runtime.jit import Array, inline, kernel
from skmlx._runtime.threads import run_chunks

_MAX_DEPTH = 64
_SORTED_BATCH = 2**20
_searches: dict[type, Any] = {}  # `_search_nearest` for each kind of formula


@kernel
def _locate(tree: Tree, queries: Array, places: Array) -> None:
    """Write the position in the tree's order of the leaf that each query falls in."""
    for q in range(len(queries)):
        places[q] = 0
    for _ in range(int(np.log2(len(tree.counts)))):  # a level at a time, so that the queries' loads overlap
        for q in range(len(queries)):
            node = places[q]
            if node < n_inner(tree):
                feature = tree.split_features[node]
                places[q] = 2 * node + 1 + (queries[q, feature] > tree.boxes[2 * node + 1, feature, 1])
    for q in range(len(queries)):
        places[q] = tree.starts[places[q]]


@inline
def _offer_leaf(totals: Array, leaf_rows: Array, count: int, values: Array, rows: Array) -> None:
    for first in range(0, count, LANES):
        hits = lanes_within(totals, first, values[0]) & np.uint64((1 << min(LANES, count - first)) - 1)
        if hits and len(values) == HEAP_LANES:
            best = simd.load(values, 0, HEAP_LANES), simd.load(rows, 0, HEAP_LANES)
            while hits:
                position = np.uint64(first + trailing_zeros(hits))
                best = lane_heaps.offer(best[0], best[1], totals[position], leaf_rows[position])
                hits &= hits - np.uint64(1)
            simd.store(values, 0, best[0])
            simd.store(rows, 0, best[1])
        while hits:
            position = np.uint64(first + trailing_zeros(hits))
            heaps.offer(values, rows, totals[position], leaf_rows[position])
            hits &= hits - np.uint64(1)


@kernel
def _search_nearest(
    formula: Formula, tree: Tree, queries: Array, trust: float, floats: Array, integers: Array, lines: Array,
    values: Array, rows: Array,
) -> int:  # fmt: skip
    """Write each query's line of `values` and `rows`, and return how many nodes were opened.

    Bounds are multiplied by `trust`. `floats` and `integers` are scratch: a stack, a heap, and a leaf's distances.
    """
    bounds, best_values, totals = floats[:_MAX_DEPTH], floats[_MAX_DEPTH : len(integers)], floats[len(integers) :]
    nodes, best_rows = integers[:_MAX_DEPTH], integers[_MAX_DEPTH:]
    opened, k = 0, rows.shape[1]
    for q in range(len(queries)):
        query = queries[q]
        for end in (lines[q] * k, lines[q] * k + k - 1):
            prefetch(values, end)
            prefetch(rows, end)
        for slot in range(len(best_rows)):
            best_values[slot], best_rows[slot] = np.inf if slot < k else -np.inf, heaps.NO_ROW
        node, bound, depth = 0, 0.0, 0
        while depth >= 0:
            if heaps.precedes(bound * trust, tree.first_rows[node], best_values[0], best_rows[0]):
                opened += 1
                if node < n_inner(tree):
                    left = distance_to_box(formula, query, tree.boxes[2 * node + 1])
                    right = distance_to_box(formula, query, tree.boxes[2 * node + 2])
                    swap = right < left
                    nodes[depth], bounds[depth] = 2 * node + 2 - swap, select(swap, left, right)
                    node, bound, depth = 2 * node + 1 + swap, select(swap, right, left), depth + 1
                    continue
                panel_totals(formula, query, tree.panels[node - n_inner(tree)], totals)
                _offer_leaf(totals, tree.order[tree.starts[node] :], tree.counts[node], best_values, best_rows)
            depth -= 1
            node, bound = nodes[depth], bounds[depth]
        write_sorted(best_values, best_rows, values[lines[q]], rows[lines[q]])
    return opened


@kernel
def _search_within(
    formula: Formula, tree: Tree, queries: Array, limits: Array, start: int, nodes: Array, totals: Array, out: Pairs
) -> tuple[int, int]:
    """Write the pairs of queries `start` onwards while there is room. Return the next query and the pairs written."""
    n_pairs = 0
    for q in range(start, len(queries)):
        query, n_earlier = queries[q], n_pairs
        nodes[0], depth = 0, 1
        while depth:
            depth -= 1
            node = nodes[depth]
            if distance_to_box(formula, query, tree.boxes[node]) > limits[q]:
                continue
            if node < n_inner(tree):
                nodes[depth], nodes[depth + 1] = 2 * node + 2, 2 * node + 1
                depth += 2
                continue
            if n_pairs + tree.counts[node] > len(out.rows):
                return q, n_earlier
            panel_totals(formula, query, tree.panels[node - n_inner(tree)], totals)
            rows = tree.order[tree.starts[node] :]
            for position in range(tree.counts[node]):
                out.queries[n_pairs], out.rows[n_pairs], out.values[n_pairs] = q, rows[position], totals[position]
                n_pairs += totals[position] <= limits[q]
    return len(queries), n_pairs


class TreeIndex(Index):
    largest_chunk = 2048

    def __init__(self, formula: Formula, X: Array, leaf_size: int, n_threads: int) -> None:
        self.formula, self.n_rows = formula, len(X)
        weights = getattr(formula, "weights", None)
        stretch = None if weights is None else weights ** (1 / getattr(formula, "p", 1))
        self.tree = build_tree(X, leaf_size, n_threads, stretch)
        self._leaf_width = self.tree.panels.shape[2]
        self.query_nanoseconds = 500 * 1.5 ** min(X.shape[1], 12)
        # Powers by `exp` and `log` are monotone only to rounding.
        self._trust = 1 - 1e-12 if isinstance(formula, Minkowski | SteepMinkowski) else 1.0

    def measure(self, queries: Array, k: int) -> float:
        """The nanoseconds that a query like these takes, from the work that they do and not from a clock."""
        opened = self._answer(*new_heaps(len(queries), k), queries, np.arange(len(queries)))
        self.query_nanoseconds = 300 + opened / len(queries) * (8 + queries.shape[1] * (1 + 0.03 * self._leaf_width))
        return self.query_nanoseconds

    def _answer(self, values: Array, rows: Array, queries: Any, lines: Array) -> int:
        k, kind = rows.shape[1], type(self.formula)
        size = _MAX_DEPTH + (HEAP_LANES if 1 < k < HEAP_LANES else k)  # its length shows the kind of heap
        floats, integers = np.empty(size + self._leaf_width), np.empty(size, np.int64)
        queries = np.ascontiguousarray(queries, np.float64)
        rest = self._trust, floats, integers, lines, values, rows
        if kind not in _searches:  # for read-only queries, however the first happen to come
            _searches[kind] = entry_point(_search_nearest, self.formula, self.tree, as_queries(queries), *rest)
        return _searches[kind](self.formula, self.tree, queries, *rest)

    def _run(self, search: Any, queries: Any, n_threads: int) -> None:
        """Take the queries in the tree's order, so that each finds in the cache what the last one used."""
        if len(queries) < self.largest_chunk or self.tree.panels.nbytes < 2**19:
            return super()._run(search, queries, n_threads)
        gather = queries.take if queries.flags.c_contiguous else lambda which, axis: queries[which]  # `take` is quicker
        for first in range(0, len(queries), _SORTED_BATCH):
            order = first + self._tree_order(queries[first : first + _SORTED_BATCH], n_threads)
            super()._run(lambda which, _: search(gather(which, 0), which), order, n_threads)

    def _tree_order(self, queries: Any, n_threads: int) -> Array:
        keys = np.empty(len(queries), np.int64)

        def locate(start: int, stop: int) -> None:
            _locate(self.tree, as_queries(queries[start:stop]), keys[start:stop])
            keys[start:stop] = keys[start:stop] * _SORTED_BATCH + np.arange(start, stop)

        run_chunks(locate, len(keys), 4096, n_threads)
        keys.sort()
        return keys & (_SORTED_BATCH - 1)

    def _within(self, queries: Any, limits: Array) -> Pairs:
        queries, totals = as_queries(queries), np.empty(self._leaf_width)
        loose, nodes = limits / self._trust, np.empty(_MAX_DEPTH, np.int64)
        parts, done, room = [], 0, 32 * len(queries) + len(totals)
        while done < len(queries):
            out = Pairs(np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room))
            done, n_pairs = _search_within(self.formula, self.tree, queries, loose, done, nodes, totals, out)
            parts.append(Pairs(*(column[:n_pairs] for column in out)))
            room *= 4
        pairs = Pairs.join(parts)
        return pairs if self._trust == 1 else pairs.take(pairs.values <= limits[pairs.queries])
