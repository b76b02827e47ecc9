"""Nearest neighbours and k-means on the GPU, beside what one would write in PyTorch. The data is already there."""

import functools

import numpy as np

from skmlx._runtime.devices import gpu_problem
from skmlx.cluster import KMeans
from skmlx.neighbors import NearestNeighbors

from . import scratch
from .common import peer


@functools.lru_cache(1)
def rows_on_card(n_rows, n_features, n_blobs):
    if problem := scratch.recall(gpu_problem, "gpu problem"):
        raise NotImplementedError(problem)
    torch = peer("torch")
    torch.manual_seed(0)
    means = torch.randn(n_blobs, n_features, device="cuda") * (n_blobs > 1)
    return torch.randn(n_rows, n_features, device="cuda") + means[torch.randint(n_blobs, (n_rows,), device="cuda")]


class OnCard:
    param_names = ["case", "library"]
    timeout, number, rounds, repeat = 600, 1, 1, 3


class GpuNeighbors(OnCard):
    CASES = {"1M_x_64": (1_000_000, 64, 20_000, 10), "200k_x_768": (200_000, 768, 5000, 100)}
    params = [list(CASES), ["skmlx", "torch"]]

    def setup(self, case, library):
        n_rows, n_features, n_queries, self.k = self.CASES[case]
        self.X, self.queries = rows_on_card(n_rows + n_queries, n_features, 1).split(n_rows)
        self.time_search(case, library)

    def time_search(self, case, library):
        """Indexing included."""
        torch = peer("torch")
        if library == "skmlx":
            NearestNeighbors(n_neighbors=self.k, device="cuda").fit(self.X).kneighbors(self.queries)
        else:
            norms = self.X.square().sum(dim=1)
            for batch in self.queries.split(2048):
                torch.addmm(norms, batch, self.X.T, alpha=-2).topk(self.k, largest=False)
        torch.cuda.synchronize()


class GpuKMeans(OnCard):
    """Lloyd's steps from the same centres. Bounds skip little on `noise`, which has no clusters."""

    CASES = {"blobs": 256, "noise": 1}
    N_STEPS, N_CLUSTERS = 30, 256
    params = [list(CASES), ["skmlx", "torch"]]

    def setup(self, case, library):
        self.X = rows_on_card(10_000_000, 32, self.CASES[case])
        self.inertia = self.fit(library)

    def fit(self, library):
        torch, X = peer("torch"), self.X
        centres = X[: self.N_CLUSTERS].clone()
        if library == "skmlx":
            model = KMeans(self.N_CLUSTERS, init=centres, max_iter=self.N_STEPS, tol=0, device="cuda").fit(X)
            assert model.n_iter_ == self.N_STEPS
            return model.inertia_
        for _ in range(self.N_STEPS):
            labels = torch.addmm(centres.square().sum(dim=1), X, centres.T, alpha=-2).argmin(dim=1)
            sums = torch.zeros_like(centres).index_add_(0, labels, X)
            centres = sums / torch.bincount(labels, minlength=self.N_CLUSTERS).clamp(min=1)[:, None]
        return (X - centres[labels]).square().sum().item()

    def time_fit(self, case, library):
        self.fit(library)

    def track_inertia(self, case, library):
        return self.inertia / np.prod(self.X.shape)
