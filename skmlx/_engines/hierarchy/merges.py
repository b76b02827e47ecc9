"""The linkage matrix, and the queue that orders the merges.

Line i of the matrix holds the two nodes that become node `n_rows + i`, their distance, and the new node's size.
"""

import heapq
from typing import NamedTuple

import numpy as np

from skmlx._runtime.intrinsics import select
from skmlx._runtime.jit import Array, helper, inline, kernel

WORK_PER_CALL = 2**27  # numbers read before a kernel returns to Python, for Ctrl-C


class Queue(NamedTuple):
    """A tournament among clusters, which the lowest bound wins, and among equals the lowest number."""

    bounds: Array  # infinite for those that are not queuing
    nearest: Array  # the cluster that was at that distance
    winners: Array


def new_queue(n_clusters: int) -> Queue:
    """All bounds are infinite. After writing to them directly, call `replay`."""
    size = 1 << (n_clusters - 1).bit_length()
    return Queue(np.full(size, np.inf), np.zeros(size, np.int64), np.arange(2 * size) & size - 1)


@kernel
def replay(queue: Queue) -> None:
    for match in range(len(queue.bounds) - 1, 0, -1):
        left, right = queue.winners[2 * match], queue.winners[2 * match + 1]
        queue.winners[match] = select(queue.bounds[right] < queue.bounds[left], right, left)


@helper
def requeue(queue: Queue, cluster: int, bound: float, nearest: int) -> None:
    queue.bounds[cluster], queue.nearest[cluster] = bound, nearest
    place, winner, one = np.uint64(len(queue.bounds) + cluster), np.int64(cluster), np.uint64(1)
    while place > one:  # the winner stays in registers, so no match waits for the last one's store
        rival = queue.winners[place ^ one]
        other = queue.bounds[np.uint64(rival)]
        winner = select((other < bound) | ((other == bound) & (rival < winner)), rival, winner)
        bound, place = other if other < bound else bound, place >> one
        queue.winners[place] = winner


@inline
def front(queue: Queue) -> tuple[int, int, float]:
    cluster = queue.winners[1]
    return cluster, queue.nearest[cluster], queue.bounds[cluster]


@inline
def record(merges: Array, step: int, first: int, second: int, distance: float, size: float) -> None:
    merges[step, 0], merges[step, 1], merges[step, 2], merges[step, 3] = first, second, distance, size


@kernel
def _inherit(children: Array, labels: Array) -> None:
    """Pass each node's label, where it has one, down to its leaves."""
    for step in range(len(children) - 1, -1, -1):
        label = labels[len(children) + 1 + step]
        if label >= 0:
            labels[children[step, 0]] = labels[children[step, 1]] = label


def cut(children: Array, n_clusters: int, by_age: bool) -> Array:
    """Each row's cluster once the last `n_clusters - 1` merges are undone.

    Clusters are numbered as scikit-learn numbers them: by age, or by their place in a heap that undoes the merges.
    """
    n_rows = len(children) + 1
    heap = [-(2 * n_rows - 2)]
    for first, second in children[::-1][: n_clusters - 1].tolist():
        heapq.heappush(heap, -first)
        heapq.heappushpop(heap, -second)
    heads = -np.array(heap)
    labels = np.full(2 * n_rows - 1, -1, np.intp)
    labels[np.sort(heads) if by_age else heads] = np.arange(n_clusters)
    _inherit(children, labels)
    return labels[:n_rows].copy()
