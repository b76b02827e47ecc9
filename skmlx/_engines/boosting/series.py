"""Trees that one compiled call grows one after another: for a small tree, a call from Python costs as much again."""

import itertools
from typing import NamedTuple

import numpy as np

from skmlx._engines.boosting.records import GrownTree, copy_of
from skmlx._engines.boosting.workspace import DERIVATIVES, Workspace
from skmlx._runtime.intrinsics import copy_items
from skmlx._runtime.jit import Array, helper

_NODES = 4096  # room for these, or for one tree


class Order(NamedTuple):
    """The fields of RULES in which one tree differs from another."""

    output: int
    key: int
    loss_parameter: float


class Series(NamedTuple):
    rules: Array  # RULES (n_trees,)
    nodes: Array  # those of the finished trees, end to end; likewise the next two
    splits: Array
    bits: Array
    starts: Array  # int64 (n_trees + 1, 2): each tree's first node and first word


def make_series(work: Workspace) -> Series:
    n_trees = max(1, _NODES // len(work.nodes))
    parts = (np.empty(n_trees * len(part), part.dtype) for part in (work.nodes, work.splits, work.bits))
    return Series(work.rules.repeat(n_trees), *parts, np.zeros((n_trees + 1, 2), np.int64))  # type: ignore[call-arg]


@helper
def move_on(work: Workspace, series: Series) -> None:
    """Keep the tree that is done, and start the next if there is one."""
    state = work.state[0]
    index = state.n_grown
    first_node, first_word = series.starts[index, 0], series.starts[index, 1]
    copy_items(series.nodes, first_node, work.nodes, 0, state.n_nodes)
    copy_items(series.splits, first_node, work.splits, 0, state.n_nodes)
    copy_items(series.bits, first_word, work.bits, 0, state.n_words)
    copy_items(series.rules, index, work.rules, 0, 1)
    series.starts[index + 1, 0], series.starts[index + 1, 1] = first_node + state.n_nodes, first_word + state.n_words
    state.n_grown += 1
    if state.n_grown < state.n_ordered:
        copy_items(work.rules, 0, series.rules, state.n_grown, 1)
        state.phase, state.n_tasks = DERIVATIVES, len(work.chunks)


def harvest(series: Series, n_trees: int) -> list[GrownTree]:
    starts = series.starts[: n_trees + 1].tolist()
    n_nodes, n_words = starts[-1]
    kept = series.nodes[:n_nodes], series.splits[:n_nodes], series.bits[:n_words], series.rules[:n_trees]
    nodes, splits, bits, rules = map(copy_of, kept)
    return [
        GrownTree(nodes[node:last_node], splits[node:last_node], bits[word:last_word], rules[i : i + 1])
        for i, ((node, word), (last_node, last_word)) in enumerate(itertools.pairwise(starts))
    ]
