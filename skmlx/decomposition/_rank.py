"""Minka's choice of the number of components ("Automatic choice of dimensionality for PCA", 2000)."""

import numpy as np
from scipy.special import gammaln

from skmlx._runtime.jit import Array

_NEGLIGIBLE = 1e-15  # of the largest variance


def likeliest_rank(variances: Array, n_rows: int) -> int:
    """The rank, below the number of columns, with the highest Laplace approximation to the evidence."""
    d, variances = len(variances), variances.astype(np.float64) / (variances[0] or 1)
    best_rank, best, prior, among_kept, gaps = 0, -np.inf, 0.0, 0.0, 0.0
    for rank in range(1, min(d, int((variances >= _NEGLIGIBLE).sum()) + 1)):
        kept, last, half = variances[:rank], variances[rank - 1], (d - rank + 1) / 2
        noise, n_free = max(variances[rank:].mean(), _NEGLIGIBLE), d * rank - rank * (rank + 1) / 2
        prior += gammaln(half) - half * np.log(np.pi) - np.log(2)
        # The Hessian has a factor for each pair of variances of which one is kept. Ties make it singular.
        with np.errstate(divide="ignore", invalid="ignore"):
            gaps += np.log(last - variances[rank:]).sum()
            among_kept += np.log(1 / last - 1 / kept[:-1]).sum()
            curvature = gaps + among_kept + (d - rank) * np.log(1 / noise - 1 / kept).sum() + n_free * np.log(n_rows)
        likelihood = -n_rows / 2 * (np.log(kept).sum() + (d - rank) * np.log(noise))
        evidence = prior + likelihood + ((n_free + rank) * np.log(2 * np.pi) - curvature - rank * np.log(n_rows)) / 2
        if evidence > best:
            best_rank, best = rank, evidence
    return best_rank
