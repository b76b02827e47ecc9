"""Fit and predict on a Dask cluster, with the rows left where they are. Needs the extra `dask`."""

try:
    import distributed as _distributed  # noqa: F401
except ImportError as error:
    raise ImportError('skmlx.dask needs Dask. In a clone of skmlx, run: pip install ".[dask]"') from error

from skmlx.dask._fit import fit
from skmlx.dask._placement import WorkerLostError
from skmlx.dask._predict import predict

__all__ = ["WorkerLostError", "fit", "predict"]
