"""One thread's scratch space, and the nodes that it has grown."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skmlx._engines.exact.bins import MARKS_SIZE, PROFILE_SIZE, cell_lanes
from skmlx._engines.exact.categories import new_categories
from skmlx._engines.exact.growth import grow
from skmlx._engines.exact.medians import new_medians
from skmlx._engines.exact.sorting import new_pairs
from skmlx._engines.exact.state import ENTROPY, EVERY_ITEM, GROWTH, HEAD, NODE, RULES, SEARCH, Rules, Table, Work
from skmlx._engines.exact.unranked import Unranked
from skmlx._runtime.alignment import aligned_zeros
from skmlx._runtime.jit import Array


class Plot(NamedTuple):
    """What all trees of a fit share. `n_values` counts the classes of all outputs, or the outputs. `check_room` is
    told, as they grow, how many bytes a tree's category sets take, and may raise an error.
    """

    table: Table
    rules: Rules
    n_rows: int
    n_outputs: int
    n_values: int
    check_room: Callable[[int], None]
    unranked: Unranked | None


class Task(NamedTuple):
    """What some trees learn, each with its weights and seed. `target_ranks` is for the absolute error only."""

    targets: Array
    weights: Array
    seeds: Array
    target_ranks: Array | None


class Workspace:
    """With a `leader`, it grows branches of that one's trees, and shares its rows."""

    def __init__(self, plot: Plot, leader: "Workspace | None" = None) -> None:
        table, rules, n, n_outputs, n_values, *_ = self.plot = plot
        self._rules, self._search, self._growths = (
            np.array([rules[:-1]], RULES),
            np.zeros(1, SEARCH),
            np.zeros(1, GROWTH),
        )
        self.growth, n_features = self._growths[0], len(table.columns)
        n_categories = int(table.columns["n_categories"].max())
        self.growth["most_words"] = self._most_words = -(-n_categories // 32)
        self._categories = new_categories(n_categories, n) if n_categories else None
        width = 2 * HEAD + n_values
        stride = HEAD if n_values <= 1 + (rules.criterion <= ENTROPY) and n_outputs == 1 else HEAD + 2 * n_outputs
        lists = np.empty((5, n + 1), np.uint32)
        lists[EVERY_ITEM] = np.arange(n + 1, dtype=np.uint32)
        self.work: Work = Work(
            rows=leader.work.rows if leader else np.empty(n + 1, np.uint32),
            places=leader.work.places if leader else np.empty(n if len(table.entries) else 0, np.uint32),
            features=np.arange(n_features, dtype=np.uint32),
            constant=np.zeros((n_features, 2), np.uint32),
            pending=np.empty(n + 2, np.int64),
            frontier=np.empty(n + 2, np.int64),
            lists=lists,
            pairs=new_pairs(n),
            items=aligned_zeros((n * stride + HEAD,)),
            cells=aligned_zeros((cell_lanes(width),)),
            profile=np.zeros(PROFILE_SIZE),
            marks=np.empty(MARKS_SIZE, np.uint8),
            whole=np.empty((3, width)),
            tally=np.empty((n_values, HEAD)),
            present=np.empty(n_values, np.uint32),
        )
        self.nodes, self.values, self.bits = np.empty(1024, NODE), np.empty((1024, n_values)), np.empty(0, np.uint32)

    @property
    def n_nodes(self) -> int:
        return int(self.growth["n_nodes"])

    @property
    def n_words(self) -> int:
        return int(self.growth["n_words"])

    def clear(self) -> None:
        self.growth["n_nodes"] = self.growth["n_words"] = self.growth["n_trees"] = 0

    def begin(self, task: Task) -> None:
        self.make_room(self.n_nodes, self.n_words)
        self.growth["n_planted"] = 0
        self._task, self._medians = task[:3], None if task.target_ranks is None else new_medians(task.target_ranks)

    def take_branch(self, task: Task, node: Array, leader: "Workspace") -> int:
        """Start on a copy of a node that some workspace forked. Return its index here."""
        self.begin(task)
        self.work.constant.fill(0)
        self.growth["n_planted"] = len(task.seeds)
        self.work.pending[0] = index = self.n_nodes
        self.nodes[index], self.growth["n_nodes"], self.growth["n_pending"] = node, index + 1, 1
        for name in ("weight", "heaviest", "fork_rows"):
            self.growth[name] = leader.growth[name]
        return index

    def advance(self) -> bool:
        """Grow for a short while, or up to a fork. Return whether all is done."""
        is_done = grow(
            self.plot.table, *self._task, self._rules, self._growths, self._search, self.work,
            self.nodes, self.values, self.bits, self._categories, self._medians, self.plot.unranked,
        )  # fmt: skip
        if not is_done:
            self.make_room(self.n_nodes, self.n_words)
        return is_done

    def make_room(self, n_nodes: int, n_words: int) -> None:
        """For so many, and then another split."""
        if n_nodes + 2 > len(self.nodes):
            self.nodes, self.values = _enlarged(self.nodes, n_nodes + 2), _enlarged(self.values, n_nodes + 2)
        if n_words + self._most_words > len(self.bits):
            self.plot.check_room(4 * n_words // max(int(self.growth["n_trees"]), 1))
            self.bits = _enlarged(self.bits, n_words + 256 * self._most_words)


def opaque(nodes: Array) -> Array:
    """A view that NumPy copies whole, where it would copy records field by field."""
    return nodes.view(f"V{nodes.itemsize}")


def _enlarged(array: Array, least: int) -> Array:
    larger = np.empty((max(4 * len(array), least), *array.shape[1:]), array.dtype)
    opaque(larger)[: len(array)] = opaque(array)
    return larger
