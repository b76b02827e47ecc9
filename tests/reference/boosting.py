"""Second-order boosting by brute force: no bins, no histograms, and every threshold tried on the rows themselves."""

import dataclasses

import numpy as np


@dataclasses.dataclass
class Node:
    rows: np.ndarray
    depth: int = 0
    lower: float = -np.inf
    upper: float = np.inf
    split: tuple | None = None  # gain, feature, rows going left
    children: tuple = ()


@dataclasses.dataclass
class NaiveTree:
    X: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    l1: float = 0.0
    l2: float = 1.0
    min_gain: float = 0.0
    min_hessian: float = 1.0
    min_rows: int = 1
    max_step: float = np.inf
    max_depth: int = 6
    max_leaves: float = np.inf
    best_first: bool = False
    monotone: tuple = ()

    def weight_and_saving(self, rows, node):
        G, H = self.gradient[rows].sum(), self.hessian[rows].sum() + self.l2
        weight = np.clip(-np.sign(G) * max(abs(G) - self.l1, 0) / H, node.lower, node.upper)
        return weight, -2 * (G * weight + H * weight**2 / 2 + self.l1 * abs(weight))

    def search(self, node):
        own = self.weight_and_saving(node.rows, node)[1]
        best = own + self.min_gain
        for feature, column in enumerate(self.X[node.rows].T if node.depth < self.max_depth else []):
            for missing_left in (False, True):
                for value in np.unique(column[~np.isnan(column)]):
                    left = (column <= value) | (np.isnan(column) & missing_left)
                    sides = node.rows[left], node.rows[~left]
                    if any(len(rows) < self.min_rows or self.hessian[rows].sum() < self.min_hessian for rows in sides):
                        continue
                    (low, saving), (high, other_saving) = (self.weight_and_saving(rows, node) for rows in sides)
                    if self.direction(feature) * (high - low) >= 0 and saving + other_saving > best + 1e-9 * abs(best):
                        best, node.split = saving + other_saving, (saving + other_saving - own, feature, left)
        return node

    def direction(self, feature):
        return self.monotone[feature] if feature < len(self.monotone) else 0

    def grow(self):
        """Each row's leaf weight, and the features that nodes split on, breadth first with -1 for a leaf."""
        root = self.search(Node(np.arange(len(self.X)), 0, -self.max_step, self.max_step))
        leaves = [root]
        while len(leaves) < self.max_leaves and (splittable := [leaf for leaf in leaves if leaf.split]):
            node = max(splittable, key=lambda leaf: leaf.split[0]) if self.best_first else splittable[0]
            _, feature, left = node.split
            sides = node.rows[left], node.rows[~left]
            middle = np.mean([self.weight_and_saving(rows, node)[0] for rows in sides])
            halves = [(node.lower, middle), (middle, node.upper)]
            bounds = halves[:: self.direction(feature)] if self.direction(feature) else [(node.lower, node.upper)] * 2
            node.children = tuple(
                self.search(Node(rows, node.depth + 1, *b)) for rows, b in zip(sides, bounds, strict=True)
            )
            leaves = [leaf for leaf in leaves if leaf is not node] + list(node.children)
        weights, nodes = np.zeros(len(self.X)), [root]
        for leaf in leaves:
            if self.hessian[leaf.rows].sum() >= self.min_hessian:
                weights[leaf.rows] = self.weight_and_saving(leaf.rows, leaf)[0]
        for node in nodes:
            nodes += node.children
        return weights, [node.split[1] if node.children else -1 for node in nodes]


def boost(X, derivatives, start, n_rounds, learning_rate, weights, **rules):
    """`derivatives(raw)` gives two arrays like raw, (n_rows, n_outputs). Returns raw and all trees' features."""
    raw, features = np.tile(start, (len(X), 1)), []
    for _ in range(n_rounds):
        gradients, hessians = derivatives(raw)
        for k in range(raw.shape[1]):
            values, used = NaiveTree(X, gradients[:, k] * weights, hessians[:, k] * weights, **rules).grow()
            raw[:, k] += learning_rate * values
            features += used
    return raw, features
