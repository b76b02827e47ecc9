"""Linkage in which only clusters that an edge joins may merge."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skmlx._engines.hierarchy.centroids import Clusters, as_distances, cost, merge, singletons
from skmlx._engines.hierarchy.merges import Queue, front, new_queue, replay, requeue
from skmlx._engines.hierarchy.space import Space, require_finite
from skmlx._engines.hierarchy.spanning import link_edges
from skmlx._engines.hierarchy.triangle import combine
from skmlx._runtime.jit import Array, helper, kernel

_NONE = -1
_STEPS_PER_CALL = 1024
_TILE_ENTRIES = 2**20


class _Graph(NamedTuple):
    """Edge e has the halves 2e and 2e + 1, and each node keeps a linked list of its halves."""

    owners: Array  # for each half; _NONE once the edge is gone
    following: Array  # for each half
    lengths: Array  # for each edge
    heads: Array  # for each node
    edge_to: Array  # scratch, for each node: the edge that joins it to the newest


def edges_of(connectivity: Any) -> Array:
    """Each edge once, as a line that holds the lower row and the higher."""
    joined = sparse.csr_array(connectivity) != 0
    return np.column_stack(sparse.triu(joined + joined.T, 1).nonzero()).astype(np.int64)


def bridges(space: Space, components: Array) -> Array:
    """For every two components, the edge between their closest rows."""
    order = np.argsort(components, kind="stable")
    starts, found = np.r_[0, np.cumsum(np.bincount(components))], []
    for component in range(1, len(starts) - 1):
        earlier, own = order[: starts[component]], order[starts[component] : starts[component + 1]]
        gaps, partners = np.full(len(earlier), np.inf), np.full(len(earlier), own[0])
        for rows in np.array_split(own, min(len(own), 1 + len(own) * len(earlier) // _TILE_ENTRIES)):
            tile = space.between(earlier, rows)
            least = tile.min(axis=1)
            partners, gaps = np.where(least < gaps, rows[tile.argmin(axis=1)], partners), np.minimum(gaps, least)
        closest = np.lexsort((gaps, components[earlier]))[starts[:component]]
        found.append(np.column_stack([earlier[closest], partners[closest]]))
    return np.sort(np.concatenate(found), axis=1)


@kernel
def _thread(graph: _Graph, clusters: Clusters, queue: Queue) -> None:
    """Link each row's halves and write its bound."""
    for half in range(len(graph.owners)):
        node, other = graph.owners[half], graph.owners[half ^ 1]
        graph.following[half], graph.heads[node] = graph.heads[node], half
        if other < node and clusters.means.shape[1]:
            graph.lengths[half >> 1] = cost(clusters, node, other)
        if other < node and graph.lengths[half >> 1] < queue.bounds[node]:
            queue.bounds[node], queue.nearest[node] = graph.lengths[half >> 1], other


@helper
def _search(graph: _Graph, queue: Queue, node: int) -> None:
    least, nearest, half = np.inf, node, graph.heads[node]
    while half != _NONE:
        other, length = graph.owners[half ^ 1], graph.lengths[half >> 1]
        if _NONE < other < node and (length < least or (length == least and other < nearest)):
            least, nearest = length, other
        half = graph.following[half]
    requeue(queue, node, least, nearest)


@helper
def _contract(graph: _Graph, clusters: Clusters, is_average: bool, a: int, b: int, share: float, node: int) -> None:
    """Hand the edges of a and b to their union, which keeps one to each neighbour. `share` is b's part of it."""
    owners, following, lengths, heads, edge_to = graph
    for child in (a, b):
        after = heads[child]
        while after != _NONE:
            half, after = after, following[after]
            other = owners[half ^ 1]
            if other == _NONE:
                continue
            if other in (a, b) or edge_to[other] != _NONE:
                owners[half] = owners[half ^ 1] = _NONE
                if edge_to[other] != _NONE:
                    lengths[edge_to[other]] = combine(is_average, lengths[edge_to[other]], lengths[half >> 1], share)
            else:
                owners[half], edge_to[other] = node, half >> 1
                following[half], heads[node] = heads[node], half
    half = heads[node]
    while half != _NONE:
        edge_to[owners[half ^ 1]] = _NONE
        if clusters.means.shape[1]:
            lengths[half >> 1] = cost(clusters, node, owners[half ^ 1])
        half = following[half]


@kernel
def _advance(graph: _Graph, clusters: Clusters, queue: Queue, is_average: bool, merges: Array, step: int) -> None:
    stop = min(len(merges), step + _STEPS_PER_CALL)
    while step < stop:
        node, nearest, _ = front(queue)
        if clusters.sizes[nearest]:
            share = clusters.sizes[nearest] / (clusters.sizes[node] + clusters.sizes[nearest])
            union = merge(clusters, queue, merges, step)
            _contract(graph, clusters, is_average, node, nearest, share, union)
            node, step = union, step + 1
        _search(graph, queue, node)


def graph_linkage(space: Space, ends: Array, linkage: str) -> Array:
    """`ends` must connect all the rows. Complete and average linkage see only the lengths of these edges."""
    n_rows, n_nodes = len(space.X), 2 * len(space.X) - 1
    if linkage == "single":
        return link_edges(ends, space.along(ends), n_rows)
    uses_means = linkage in ("ward", "centroid")
    if uses_means:
        clusters, lengths = singletons(space.X, linkage == "ward"), np.empty(len(ends))
    else:
        clusters = Clusters(np.empty((n_nodes, 0)), np.ones(n_nodes), np.empty(n_nodes), False, 1.0)
        lengths = require_finite(space.along(ends))
    graph = _Graph(ends.flatten(), np.empty(ends.size, np.int64), lengths, *np.full((2, n_nodes), _NONE))
    queue, merges = new_queue(n_nodes), np.empty((n_rows - 1, 4))
    _thread(graph, clusters, queue)
    replay(queue)
    for step in range(0, n_rows - 1, _STEPS_PER_CALL):
        _advance(graph, clusters, queue, linkage == "average", merges, step)
    return as_distances(clusters, merges) if uses_means else merges
