"""EM for x = mean + W z + noise, where z is standard normal, the noise is isotropic and any entry may be NaN."""

import dataclasses
import operator
from typing import NamedTuple

import numpy as np

from skmlx._runtime.jit import Array


class Posterior(NamedTuple):
    """What some rows say about their latent coordinates."""

    seen: Array  # (n, d) ones and zeros; (1, d) if every row is complete
    gaps: Array  # (n, d): the rows less the mean, with zeros where missing
    means: Array  # (n, q)
    covariances: Array  # (n, q, q), or (1, q, q) like `seen`
    log_likelihoods: Array  # (n,), of the entries seen


class Sums(NamedTuple):
    """The sufficient statistics, with u = [z, 1]. Those of sets of rows add field by field."""

    products: Array  # (d, q + 1, q + 1): for each column, E[u u'] over the rows that have it; (1, ...) if all do
    latent: Array  # (q + 1, q + 1): the same over all rows
    cross: Array  # (d, q + 1): the gaps times E[u]
    squares: float
    n_seen: float
    log_likelihood: float

    def plus(self, other: "Sums") -> "Sums":
        return Sums._make(map(operator.add, self, other))


@dataclasses.dataclass(frozen=True)
class Model:
    mean: Array  # (d,)
    loadings: Array  # (d, q)
    noise: float

    @property
    def rows_per_run(self) -> int:
        d, q = self.loadings.shape
        return 64 + 2**17 // (d + q * q)

    def posterior(self, X: Array) -> Posterior:
        W, (d, q), missing = self.loadings, self.loadings.shape, np.isnan(X)
        gaps = X - self.mean
        if missing.any():
            gaps[missing], seen = 0, np.logical_not(missing).astype(np.float64)
            grams = (seen @ (W[:, :, None] * W[:, None]).reshape(d, -1)).reshape(-1, q, q)
        else:
            seen, grams = np.ones((1, d)), (W.T @ W)[None]
        precisions = grams / self.noise + np.eye(q)
        covariances, pulls = np.linalg.inv(precisions), gaps @ W / self.noise
        means = pulls @ covariances[0] if len(seen) == 1 else np.einsum("nij,nj->ni", covariances, pulls)
        # Written with the residual, the quadratic form has no terms that cancel.
        residuals = (gaps - means @ W.T) * seen
        distances = np.vecdot(residuals, residuals) / self.noise + np.vecdot(means, means)
        log_volumes = seen.sum(axis=1) * np.log(2 * np.pi * self.noise) + np.linalg.slogdet(precisions)[1]
        return Posterior(seen, gaps, means, covariances, -(distances + log_volumes) / 2)

    def expect(self, X: Array, n_draws: int, random: np.random.Generator) -> Sums:
        """The E step: exact with no draws, or else from that many draws of each row's z."""
        seen, gaps, means, covariances, log_likelihoods = self.posterior(X)
        n, q = means.shape
        if n_draws:
            draws = random.standard_normal((n, n_draws, q)) @ np.linalg.cholesky(covariances).mT
            drift = draws.mean(axis=1)
            means, covariances = means + drift, draws.mT @ draws / n_draws - drift[:, :, None] * drift[:, None]
        u = np.column_stack([means, np.ones(n)])
        latent = u.T @ u
        latent[:q, :q] += n * covariances.mean(axis=0)
        products = latent[None]
        if len(seen) == n:
            each = u[:, :, None] * u[:, None]
            each[:, :q, :q] += covariances
            products = (seen.T @ each.reshape(n, -1)).reshape(-1, q + 1, q + 1)
        return Sums(
            products, latent, gaps.T @ u, float(np.vdot(gaps, gaps)), n * seen.sum() / len(seen), log_likelihoods.sum()
        )

    def maximise(self, sums: Sums, least_noise: float) -> "Model":
        """The M step: regress each column on u. Then z's own mean and covariance, which the model holds at 0 and I,
        are folded into the loadings. That parameter expansion keeps EM quick when the noise is small."""
        coef = np.linalg.solve(sums.products, sums.cross[:, :, None])[:, :, 0]
        noise = (sums.squares - np.vdot(coef, sums.cross)) / sums.n_seen
        moments = sums.latent / sums.latent[-1, -1]
        root = np.linalg.cholesky(moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1]))
        return Model(self.mean + coef @ moments[-1], coef[:, :-1] @ root, max(noise, least_noise))
