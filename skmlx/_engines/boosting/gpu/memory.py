"""What the card holds while it grows a tree."""

from typing import Any, NamedTuple

from skmlx._engines.boosting.records import record_type
from skmlx._runtime.cuda import DeviceArray

DeviceRecords = Any  # `Records` on the host, and a structured array inside a kernel

# A step splits some nodes and then searches their children. The rest is summed by the first kernels of a tree.
STATE = record_type("n_nodes n_words n_slots n_jobs n_job_rows n_parents n_chunks overflowed")
# `offset` counts the rows of the jobs before this one. `derived` is -1 at the root.
JOB = record_type("built derived offset")
# `offset` counts the chunks of the parents before this one.
PARENT = record_type("node offset")

PARTITION_CHUNK = 2048


class Bins(NamedTuple):
    features: DeviceRecords
    words: DeviceArray  # int64 (n_rows, n_words): eight features to a word
    columns: DeviceArray  # uint8 (n_features, n_rows); without rows, for held-out data


class Tree(NamedTuple):
    """Views of one buffer, so that a finished tree is saved by one copy."""

    nodes: DeviceRecords
    splits: DeviceRecords
    bits: DeviceArray
    rules: DeviceRecords
    state: DeviceRecords


class Work(NamedTuple):
    pairs: DeviceArray  # int64 (n_rows, 2): each row's derivatives
    rows: DeviceArray  # uint32 (3, n_rows)
    float_totals: DeviceArray  # float64 (2,): of absolute gradients and hessians
    totals: DeviceArray  # int64 (3,): the root's gradient and mass, and the rows listed for it so far
    histograms: DeviceArray  # int64 (n_slots, 2 * BYTE_STRIDE * n_features)
    jobs: DeviceRecords
    parents: DeviceRecords
    cursors: DeviceArray  # int64 (n_parents, 2): the rows sent left and right so far
    outcomes: DeviceRecords  # SPLIT (2 * n_jobs * n_features,)
    allowed: DeviceArray  # uint8 (2 * n_jobs, n_features)
