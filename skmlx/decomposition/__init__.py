"""Principal components and the truncated SVD."""

from skmlx.decomposition._pca import PCA
from skmlx.decomposition._probabilistic import ProbabilisticPCA
from skmlx.decomposition._truncated_svd import TruncatedSVD

__all__ = ["PCA", "ProbabilisticPCA", "TruncatedSVD"]
