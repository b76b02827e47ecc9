"""Leading singular values and vectors of a data matrix, and probabilistic PCA."""
