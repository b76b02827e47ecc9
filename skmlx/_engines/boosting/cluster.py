"""Rounds of boosting on rows that are on a cluster.

The client plans and searches with the local grower's kernel, which pauses whenever it needs the rows. What it
needs is then summed over the pieces, in integers, so the trees are those that one machine would grow.
"""

import operator
from typing import Any, NamedTuple

import numpy as np

from skmlx._engines.boosting.binning import Binner
from skmlx._engines.boosting.cpu import BinnedDataset
from skmlx._engines.boosting.edges import Edges
from skmlx._engines.boosting.gradients import make_targets
from skmlx._engines.boosting.grower import Grower
from skmlx._engines.boosting.piece import ROOT, Piece, used_slots
from skmlx._engines.boosting.planner import WAITING
from skmlx._engines.boosting.problem import Dataset, Problem, count_rows
from skmlx._engines.boosting.quantile_leaves import level_of, set_leaves
from skmlx._engines.boosting.records import GrownTree
from skmlx._engines.boosting.selection import quantiles
from skmlx._engines.boosting.series import Order
from skmlx._engines.boosting.workspace import DERIVATIVES, HISTOGRAM_BUDGET, QUANTISE, UPDATE
from skmlx._runtime.jit import Array
from skmlx._runtime.remote import Remote, collect, each, fold, starts, total

Child = tuple[int, int]  # a node as its parent and its side, which names it even before the parent is split


def _held_out(dataset: Dataset, binner: Binner, problem: Problem) -> BinnedDataset:
    return BinnedDataset(binner.bin(dataset.X, dataset.rows, for_training=False), dataset, problem)


def _training(dataset: Dataset, binner: Binner, problem: Problem, first_row: int) -> Piece:
    return Piece(binner.bin(dataset.X, dataset.rows), dataset, problem, first_row)


class RemoteRows(NamedTuple):
    pieces: Remote  # of `BinnedDataset`

    def raw(self) -> Any:
        return each(BinnedDataset.raw, self.pieces)

    def mean_loss(self) -> float:
        return operator.truediv(*total(BinnedDataset.loss_and_weight, self.pieces))


def _count(sums: Array | None, piece: Piece, tree: GrownTree, wanted: Array) -> Array:
    return piece.count(tree, wanted, sums)


def _count_root(so_far: tuple[Array, Array] | None, piece: Piece, tree: GrownTree) -> tuple[Array, Array]:
    totals, sums = so_far or (0, None)
    return totals + np.array(piece.quantise(tree.rules)), piece.count(tree, np.array([[ROOT, 0]]), sums)


def _add_both(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    return a[0] + b[0], a[1] + b[1]


class ClusterTrainer:
    def __init__(self, dataset: Remote, edges: Edges, problem: Problem, sample: Any) -> None:
        """`sample` has some rows in the dataset's container, which decides the layout of a histogram."""
        self._binner = Binner(edges, problem.constraints.monotone, problem.missing, n_threads=1)
        self._problem, self.features, sizes = problem, self._binner.features, collect(count_rows, dataset)
        self.training = RemoteRows(each(_training, dataset, self._binner, problem, starts(sizes)))
        self._watched: list[RemoteRows] = []
        self._trees: list[GrownTree] = []

        layout, unused = self._binner.bin(sample[:1]), np.zeros((1, 1))
        targets = make_targets(unused, None, unused, problem.settings.loss_kind)
        self._grower = Grower(layout, targets, problem.settings, problem.constraints, 1, HISTOGRAM_BUDGET, sum(sizes))
        self._used_slots = used_slots(layout.features)
        self._fetched: dict[Child, Array] = {}

    def watch(self, dataset: Any) -> RemoteRows:
        self._watched.append(RemoteRows(each(_held_out, dataset, self._binner, self._problem)))
        return self._watched[-1]

    def grow_round(self, keys: list[int], derivatives: Any) -> None:
        self._trees += (trees := [self._grow(output, key, derivatives) for output, key in enumerate(keys)])
        for watched in self._watched:
            each(BinnedDataset.add_trees, watched.pieces, trees)

    def trees(self) -> list[GrownTree]:
        return self._trees

    def _grow(self, output: int, key: int, derivatives: Any) -> GrownTree:
        grower, pieces = self._grower, self.training.pieces
        work, totals = grower.work, grower.work.chunks[0]
        grower.start(Order(output, key, self._problem.loss_parameters[output]))
        while (phase := grower.phase()) != UPDATE:
            if phase == DERIVATIVES:
                found = total(Piece.differentiate, pieces, work.rules, derivatives)
                totals["abs_gradient"], totals["hessian"] = found
            elif phase == QUANTISE:
                (totals["gradient"], totals["mass"]), sums = fold(_count_root, _add_both, pieces, grower.tree())
                self._fetched = {(ROOT, 0): sums[0]}
            else:
                self._fill_histograms()
            grower.advance()
        if grower.refits_leaves:
            leaves = np.flatnonzero(grower.tree().nodes["left"] == 0)
            found = quantiles(each(Piece.residuals, pieces, grower.tree()), len(leaves), level_of(work.rules[0]))
            set_leaves(work, self.features, leaves, found)
        each(Piece.add_grown, pieces, tree := grower.tree().copy())
        return tree

    def _fill_histograms(self) -> None:
        work = self._grower.work
        built = work.jobs["built"][: work.state[0]["n_jobs"]]
        parents = work.nodes["parent"][built]
        sides = np.where(parents == ROOT, 0, built - work.nodes["left"][parents])
        children = list(zip(parents.tolist(), sides.tolist(), strict=True))
        if wanted := [child for child in children if child not in self._fetched]:
            wanted += self._likely_next()
            sums = fold(_count, np.add, self.training.pieces, self._grower.tree(), np.array(wanted))
            self._fetched.update(zip(wanted, sums, strict=True))
        for child, slot in zip(children, work.nodes["slot"][built].tolist(), strict=True):
            pairs = self._fetched.pop(child).view(np.complex128)  # which moves a gradient and a mass as one
            work.histograms[slot].view(np.complex128)[self._used_slots] = pairs

    def _likely_next(self) -> list[Child]:
        """Best-first growth splits one node at a time. Asking ahead for the runners-up saves most round trips."""
        work = self._grower.work
        rules, state = work.rules[0], work.state[0]
        n_splits_to_come = rules["max_leaves"] - (state["n_nodes"] + 1) // 2
        n_ahead = min(n_splits_to_come // 2, len(work.histograms) // 2 - len(self._fetched))
        if state["batch"] > 1 or n_ahead <= 0:
            return []
        waiting = work.queues[WAITING, : state["n_waiting"]][-n_ahead:]
        nodes = work.nodes[waiting]
        n_left = work.splits["left_mass"][waiting] & (1 << rules["count_bits"]) - 1
        smaller = zip(waiting.tolist(), (2 * n_left > nodes["stop"] - nodes["start"]).tolist(), strict=True)
        may_grow = nodes["depth"] + 1 < rules["max_depth"]
        return [child for child, grows in zip(smaller, may_grow, strict=True) if grows and child not in self._fetched]
