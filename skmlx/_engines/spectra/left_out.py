"""The squares that some components leave unexplained, when they are too few to find as the total less the rest."""

from collections.abc import Callable

import numpy as np

from skmlx._runtime.jit import Array


def left_out_squares(gram: Callable[[Array], Array], column_squares: Array, vectors: Array) -> float:
    """Of `X - X @ vectors.T @ vectors`, given the product with X'X and its diagonal.

    Column by column, only those that the components explain almost whole lose digits. The largest of them, such as a
    timestamp, are measured again by a product with what is left of their own axis.
    """
    V = vectors.T.astype(np.float64)
    images = gram(V)
    left = column_squares + (V * (V @ (V.T @ images) - 2 * images)).sum(axis=1)
    largest = np.argsort(left - column_squares)[: len(vectors)]
    axes = -V @ V[largest].T
    axes[largest, np.arange(len(largest))] += 1
    left[largest] = (axes * gram(axes)).sum(axis=0)
    return max(float(left.sum()), 0.0)
