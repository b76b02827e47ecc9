"""The memory in which one tree at a time is grown, and the measures by which its work is cut into tasks."""

from typing import NamedTuple

import numpy as np

from skmlx._engines.boosting import gradients, histograms, partition
from skmlx._engines.boosting.binning import BinnedRows
from skmlx._engines.boosting.formulas import splits_every_node
from skmlx._engines.boosting.records import NODE, SPLIT, Settings, record_type
from skmlx._math.indices import padded
from skmlx._runtime.alignment import aligned_empty
from skmlx._runtime.jit import Array

# The phases of a tree. Those from HISTOGRAMS to PARTITION repeat, once for each batch of nodes.
DERIVATIVES, QUANTISE, HISTOGRAMS, SEARCH, PARTITION, UPDATE, DONE, OVERFLOW = range(8)

# `pauses` has a bit for each phase before which the kernel returns. Without `has_rows`, it only plans and searches.
STATE = record_type(
    "phase n_tasks n_nodes n_words n_waiting n_jobs n_free n_pieces effort searches_inline pauses has_rows "
    "n_grown n_ordered by_columns n_threads batch max_pieces min_piece_rows",
    "parts_per_job",
)
# A job builds one node's histogram from its rows, and derives its sibling's (or -1) by subtraction. A large node is
# built in pieces, whose extra histograms are listed in `queues` from `first_piece` to `last_piece`.
JOB = record_type("built derived first_piece last_piece")
# Rows from `start` to `stop` and features from `first` to `last`, of a job or, in PARTITION, a node. In HISTOGRAMS,
# `first` and `last` count lanes, and are equal in the task for the entries.
TASK = record_type("owner start stop first last slot")
CHUNK_TOTALS = record_type("n_sampled first_inside first_outside gradient mass", "abs_gradient hessian")

HISTOGRAM_BUDGET = 2**27  # bytes; past it, waiting nodes give up their histograms and are rebuilt if needed
UPDATE_CHUNK = 32768
MAX_TASK_LANES = 64
_MIN_PIECE_ROWS = 8192
_SLOTS_IN_CACHE = 2**14
_COLUMN_COST = 1.8  # of an addition from a column, where one from a lane costs 1


class Workspace(NamedTuple):
    rules: Array  # RULES (1,)
    state: Array  # STATE (1,)
    nodes: Array
    splits: Array
    bits: Array
    pairs: Array  # int64 (2 * n_rows,): each row's derivatives
    rows: Array  # uint32 (3, n_rows)
    chunks: Array  # CHUNK_TOTALS
    histograms: Array  # int64 (n_histograms, 2 * n_slots)
    # uint8 (n_histograms + 1, 2, n_features). For each histogram's node: the features that it may split on, by column
    # of X; and those of the tree that still have enough rows to, by position. The last pair is the feature sampler's.
    masks: Array
    queues: Array  # int64 (3, n): the nodes waiting to be split, best last; free histograms; the pieces' histograms
    jobs: Array
    tasks: Array
    outcomes: Array  # SPLIT (2 * n_tasks,): each task's best for the built node and the derived one
    cursors: Array  # int64 (n_tasks,): in PARTITION, one more than the rows sent left up to each task
    segments: Array  # int64: feature positions, between which the search takes about equal work


class Scratch(NamedTuple):
    """One thread's own."""

    integers: Array
    floats: Array
    rows: Array


def max_leaves(settings: Settings, n_rows: int) -> int:
    return max(1, min(settings.max_leaves, 2 ** min(settings.max_depth, 31), n_rows // settings.min_rows))


def most_histograms(settings: Settings, n_rows: int) -> int:
    """Only leaves hold one, and those of the last level need none."""
    return min(max_leaves(settings, n_rows), 2 ** min(settings.max_depth - 1, 31))


def n_slots(data: BinnedRows) -> int:
    n_entry_slots = (data.features["n_bins"][len(data.columns) :] + 1).sum()
    return padded(int(data.lanes["first_slot"][-1] + n_entry_slots), 4)


def _segments(widths: Array, size: int) -> Array:
    """Where to cut a run of features so that each part has about `size` slots."""
    return np.flatnonzero(np.diff((widths.cumsum() - widths) // size, prepend=-1))


def make_workspace(data: BinnedRows, settings: Settings, n_threads: int, budget: int, n_remote_rows: int) -> Workspace:
    (n_byte_features, n_rows), n_features = data.columns.shape, len(data.features)
    n_all_rows, n_lanes = n_remote_rows or n_rows, len(data.lanes) - 1
    widths, n_leaves = data.features["n_bins"] + 1, max_leaves(settings, n_all_rows)
    size = max(200, int(widths.sum()) // 128)
    byte_segments = _segments(widths[:n_byte_features], size)
    segments = np.r_[byte_segments, n_byte_features + _segments(widths[n_byte_features:], size), n_features]

    # Features are shared out first, since that takes no extra histograms; rows are, as far as threads remain.
    entries_per_row = len(data.row_slots) / n_rows
    row_cost = n_lanes + 3 * entries_per_row + 1
    parts_per_job = row_cost / max(min(n_lanes, MAX_TASK_LANES), 3 * entries_per_row, 1)
    affordable = max(4, budget // (16 * n_slots(data)))
    n_pieces = min(6 * n_threads, affordable) if parts_per_job < 2 * n_threads and n_threads > 1 else 0
    # With no binding limit on leaves the order is free, and a narrow, deep search keeps few histograms, in cache.
    in_order = settings.best_first and not splits_every_node(settings)
    # Each batch of remote nodes costs a round trip, so those go a whole level at a time.
    widest = n_leaves if n_remote_rows else min(max(2 * n_threads, _SLOTS_IN_CACHE // int(widths.sum())), 32)
    batch = 1 if in_order else max(1, min(widest, affordable // 8))
    n_histograms = min(affordable, most_histograms(settings, n_all_rows)) + n_pieces

    state = np.zeros(1, STATE)
    state["n_threads"], state["batch"], state["parts_per_job"] = n_threads, batch, parts_per_job
    state["max_pieces"], state["has_rows"] = n_pieces, not n_remote_rows
    state["by_columns"] = _COLUMN_COST * settings.tree_share * n_byte_features < n_lanes
    state["min_piece_rows"] = max(_MIN_PIECE_ROWS, 8 * widths.sum() // row_cost) if n_pieces else n_all_rows
    n_tasks = (2 * batch + n_pieces) * (len(segments) + n_lanes // 8 + 2) + n_rows // partition.CHUNK
    n_words = (data.features["n_bins"] * data.features["categorical"]).max() // 32 + 1
    rows = np.empty((3, n_rows), np.uint32)
    rows[0] = np.arange(n_rows, dtype=np.uint32)
    return Workspace(
        rules=settings.as_rules(n_all_rows),
        state=state,
        nodes=np.zeros(2 * n_leaves, NODE),
        splits=np.zeros(2 * n_leaves, SPLIT),
        bits=np.zeros(2 * n_leaves * n_words, np.uint32),
        pairs=aligned_empty((2 * n_rows,), np.int64),
        rows=rows,
        chunks=np.zeros(-(-n_rows // gradients.CHUNK), CHUNK_TOTALS),
        histograms=aligned_empty((n_histograms, 2 * n_slots(data)), np.int64),
        masks=np.ones((n_histograms + 1, 2, n_features), np.uint8),
        queues=np.zeros((3, max(n_leaves, n_histograms) + 1), np.int64),
        jobs=np.zeros(2 * batch, JOB),
        tasks=np.zeros(n_tasks, TASK),
        outcomes=np.zeros(2 * n_tasks, SPLIT),
        cursors=np.zeros(n_tasks, np.int64),
        segments=segments,
    )


def make_scratch(data: BinnedRows) -> Scratch:
    widest = int(data.features["n_bins"].max()) + 9
    return Scratch(
        aligned_empty((max(histograms.SCRATCH_SIZE + len(data.features), 4 * widest),), np.int64),
        aligned_empty((widest,), np.float64),
        aligned_empty((partition.SCRATCH_SIZE,), np.uint32),
    )
