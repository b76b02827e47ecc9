import contextlib
import itertools

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster


@contextlib.contextmanager
def start_cluster(threads_per_worker=2):
    cluster = LocalCluster(n_workers=2, threads_per_worker=threads_per_worker, host="127.0.0.1", dashboard_address=None)
    try:
        yield cluster
    finally:
        with contextlib.suppress(TimeoutError):  # on a busy machine a worker is slow to exit, and is then killed
            cluster.close()


@pytest.fixture(scope="session")
def cluster():
    with start_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with Client(cluster) as client:
        yield client


@pytest.fixture
def spread(client):
    """Cuts a table at some rows, and puts the partitions on the workers in turn. Cuts may repeat, for empty ones."""

    def spread(table, cuts):
        workers, rows = sorted(client.nthreads()), getattr(table, "iloc", table)
        parts = [rows[start:stop] for start, stop in itertools.pairwise([0, *cuts, table.shape[0]])]
        futures = [client.scatter([part], [workers[i % 2]], hash=False)[0] for i, part in enumerate(parts)]
        if hasattr(table, "iloc"):
            return dd.from_delayed(futures, meta=rows[:0], verify_meta=False)
        shape = (np.nan, *table.shape[1:])
        blocks = [da.from_delayed(future, shape, meta=rows[:0]) for future in futures]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)

    return spread
