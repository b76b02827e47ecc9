"""One tree on several threads. Where a split leaves two large children, the right one becomes any thread's task.

A node's split depends only on its rows and its seed. So once the branches are grafted in the order in which one
thread would have grown them, the tree is the same to the bit.
"""

import queue
import threading
from typing import Any

import numpy as np

from skmlx._engines.exact.state import NODE
from skmlx._engines.exact.workspace import Task, Workspace, opaque
from skmlx._engines.trees.store import CATEGORICAL, LEAF
from skmlx._math.indices import joined_ranges
from skmlx._runtime.jit import Array, kernel
from skmlx._runtime.threads import run_team

_KEYS_A_BRANCH = 2**16  # to be read; fewer do not repay the trip through Python
_FEWEST_BRANCHES, _MOST_BRANCHES = 16, 128
_TYPICAL_DEPTH = 8


class Crew:
    """A leading workspace, and those of the threads that help it."""

    def __init__(self, leader: Workspace, n_threads: int) -> None:
        self._spaces, (table, rules, n_rows, *_) = {0: leader}, leader.plot
        n_keys = rules.max_features * len(table.entries) / 2 / n_rows / len(table.columns) or rules.max_features
        rows = _KEYS_A_BRANCH / (max(n_keys, 4) * min(rules.max_depth, _TYPICAL_DEPTH))
        is_worthwhile = n_threads > 1 and not rules.max_leaves and n_rows >= _FEWEST_BRANCHES * rows
        self.n_threads = n_threads if is_worthwhile else 1
        leader.growth["fork_rows"] = max(int(rows), n_rows // _MOST_BRANCHES, 64) if is_worthwhile else 0

    def grow(self, task: Task) -> None:
        """Add trees to the leader's nodes. There must be only one if there are several threads."""
        leader = self._spaces[0]
        root, first_word = leader.n_nodes, leader.n_words
        leader.begin(task)
        if self.n_threads == 1:
            while not leader.advance():
                pass
        elif forks := self._share_out(task):
            self._graft(root, first_word, np.array(forks))

    def _share_out(self, task: Task) -> list[tuple[int, ...]]:
        """Return, for each fork, the worker and index of the node that was left, and those of its grown copy."""
        waiting: queue.SimpleQueue[Any] = queue.SimpleQueue()
        leader, forks, guard, n_open = self._spaces[0], list[tuple[int, ...]](), threading.Lock(), 1
        has_ended = False

        def finish(worker: int, space: Workspace) -> None:
            nonlocal n_open
            while not has_ended and not space.advance():
                if index := int(space.growth["forked"]):
                    with guard:
                        n_open += 1
                    waiting.put((worker, index, space.nodes[index].copy()))
            with guard:
                n_open -= 1

        def work(worker: int) -> None:
            nonlocal has_ended
            try:
                if not worker:
                    finish(0, leader)
                while n_open and not has_ended and (branch := waiting.get()):
                    space = self._spaces[worker] = self._spaces.get(worker) or Workspace(leader.plot, leader)
                    forks.append((*branch[:2], worker, space.take_branch(task, branch[2], leader)))
                    finish(worker, space)
            finally:  # all is done, or something failed; each worker wakes the next
                has_ended = True
                waiting.put(None)

        run_team(work, self.n_threads)
        return forks

    def _graft(self, root: int, first_word: int, forks: Array) -> None:
        leader, spaces = self._spaces[0], self._spaces
        starts, word_starts = np.zeros((2, self.n_threads), np.int64)
        parts, n_nodes, n_words = [], 0, 0
        for worker, space in spaces.items():  # the leader first
            first = 0 if worker else root
            starts[worker], word_starts[worker] = n_nodes - first, n_words
            own = space.nodes[first : space.n_nodes]
            own["child"] += (own["child"] != LEAF) * starts[worker]
            own["fraction"][_category_splits(own)] += n_words
            parts.append((opaque(own), space.values[first : space.n_nodes], space.bits[: space.n_words]))
            n_nodes, n_words = n_nodes + len(own), n_words + space.n_words
        nodes, values, bits = map(np.concatenate, zip(*parts, strict=True))
        grown = np.arange(n_nodes)
        grown[starts[forks[:, 0]] + forks[:, 1]] = starts[forks[:, 2]] + forks[:, 3]
        order, children, stack = np.empty((3, n_nodes - len(forks)), np.int64)
        _order_serially(nodes.view(NODE), grown, root, order, children, stack)

        stop = root + len(order)
        leader.make_room(stop, n_words)
        nodes.take(order, out=opaque(leader.nodes)[root:stop], mode="clip")
        values.take(order, axis=0, out=leader.values[root:stop], mode="clip")
        leader.nodes["child"][root:stop], leader.growth["n_nodes"], leader.growth["n_words"] = children, stop, n_words
        if n_words > first_word:
            self._order_words(leader.nodes[root:stop], bits, first_word)
        for space in list(spaces.values())[1:]:
            space.clear()

    def _order_words(self, tree: Array, bits: Array, first_word: int) -> None:
        leader, splits = self._spaces[0], _category_splits(tree)
        splits = splits[tree["child"][splits].argsort()]
        sizes = leader.plot.table.columns["n_categories"][tree["feature"][splits]].astype(np.int64) + 31 >> 5
        leader.bits[first_word : len(bits)] = bits[joined_ranges(tree["fraction"][splits].astype(np.int64), sizes)]
        tree["fraction"][splits] = first_word + sizes.cumsum() - sizes


def _category_splits(nodes: Array) -> Array:
    return np.flatnonzero((nodes["child"] != LEAF) & (nodes["flags"] & CATEGORICAL > 0))


@kernel
def _order_serially(nodes: Array, grown: Array, root: int, order: Array, children: Array, stack: Array) -> None:
    """Write the node that belongs at each place from `root` on, and its left child's place. `grown` gives the copy
    of each node that has its split.
    """
    order[0], stack[0], n_placed, n_waiting = 0, 0, 1, 1
    while n_waiting:
        n_waiting -= 1
        place = stack[n_waiting]
        child = nodes[order[place]].child
        children[place] = LEAF if child == LEAF else root + n_placed
        if child != LEAF:
            order[n_placed], order[n_placed + 1] = grown[child], grown[child + 1]
            stack[n_waiting], stack[n_waiting + 1] = n_placed + 1, n_placed
            n_placed, n_waiting = n_placed + 2, n_waiting + 2
