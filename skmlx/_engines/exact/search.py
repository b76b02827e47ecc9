"""Find a node's best split among the features that it draws.

Missing values and the zeros of a sparse column are never sorted or counted. They stay in the rest, while the
prefix grows from the lowest key up; and then, with the keys flipped, from the highest key down.
"""

import numpy as np
from numba import uint32, uint64

from skmlx._engines.exact.bins import bin_shift, fill_bins, scan_bins, take_marked
from skmlx._engines.exact.categories import MOST_ORDERS, Categories, order_categories
from skmlx._engines.exact.columns import key_range, prefers_entries, read_dense, read_entries, take
from skmlx._engines.exact.cuts import are_hopeless, is_hopeless, scan_sorted, tolerance, try_window
from skmlx._engines.exact.medians import Medians, scan_medians
from skmlx._engines.exact.sorting import sort_pairs
from skmlx._engines.exact.state import (
    COUNT,
    EVERY_ITEM,
    KEYS,
    LISTED_ITEMS,
    MISSING_KEY,
    TAKEN_ITEMS,
    TAKEN_KEYS,
    TOP_KEY,
    Record,
    Table,
    Work,
)
from skmlx._engines.exact.unranked import Unranked, draw_sides, read_values, side_of
from skmlx._math.streams import below, uniform
from skmlx._runtime.intrinsics import prefetch
from skmlx._runtime.jit import Array, inline

_FEW_ROWS, _DRAWS_AHEAD = 24, 16


@inline
def _search_keys(search: Record, work: Work, keys: Array, which: Array, m: int, low: int, high: int) -> None:
    """Consider every cut of `m` items, whose keys are in [low, high]."""
    pairs, cells, width = work.pairs, work.cells, search.width
    shift = n_bins = 0
    if m > _FEW_ROWS or high - low < m:
        shift = bin_shift(m, high - low, width)
        n_bins = (high - low >> shift) + 1
        fill_bins(search, work.items, cells, keys, which, m, low, shift, n_bins)
        if not scan_bins(search, work.whole, cells, work.profile, work.marks, low, high, shift, n_bins):
            return
        m = take_marked(work.marks, keys, which, m, low, shift, pairs)
    else:
        for lane in range(width):
            cells[uint64(width + lane)] = 0.0
        for i in range(m):
            pairs[i] = np.int64(keys[i]) << 32 | which[i]
    start = sort_pairs(pairs, m, low, high)
    stop = start + m
    while start < stop:
        before, size = width, m
        if n_bins:
            before += ((pairs[uint64(start)] >> 32) - low >> shift) * width
            size = int(cells[uint64(before + width + COUNT)] - cells[uint64(before + COUNT)])
        scan_sorted(search, work.whole, work.items, cells, before, pairs, start, start + size)
        start += size


@inline
def find_split(
    table: Table,
    rules: Record,
    search: Record,
    work: Work,
    start: int,
    seed: int,
    categories: Categories | None,
    medians: Medians | None,
    unranked: Unranked | None,
) -> None:
    """Leave the best split in `search`; its gain is negative if there is none."""
    n, features, lists = search.n_rows, work.features, work.lists
    keys, taken_keys, taken_items = lists[KEYS], lists[TAKEN_KEYS], lists[TAKEN_ITEMS]
    search.gain, search.bar, search.trial, search.best_trial = -1.0, -1.0, 0, -1
    unbeatable = 0.0 if n == 2 else search.ceiling * (1 - 2.0**-39)
    n_drawn = 0
    for turn in range(len(features)):
        # Constant features count as drawn, but the search goes on until it has tried one that is not.
        if (turn >= rules.max_features and search.trial) or search.gain >= unbeatable:
            break
        if turn == n_drawn:  # several at a time, so that the branches below need not wait for a draw
            n_drawn = min(
                turn + min(n, _DRAWS_AHEAD), rules.max_features if turn < rules.max_features else len(features)
            )
            for i in range(turn, n_drawn):
                here, there = uint64(i), uint64(i + below(seed, 4 * i, len(features) - i))
                features[here], features[there] = features[there], features[here]
                prefetch(table.columns, np.int64(features[here]))
        feature = features[turn]
        if (work.constant[feature, 0] <= start) & (start + n <= work.constant[feature, 1]):
            continue
        column = table.columns[feature]
        if medians is None:  # noqa: SIM102  (Numba prunes only a bare test for None)
            # One side of every cut has no zeros. Most of a text's terms are thus dismissed unread.
            if column.n_entries >= 0 and search.gain > 0 and is_hopeless(search, np.int64(column.n_entries)):
                continue
        zero = np.int64(column.zero)
        if unranked is not None:
            which = lists[LISTED_ITEMS if column.dense_at < 0 else EVERY_ITEM]
            m = read_values(unranked, table, column, work, start, n)
            threshold, low, high = draw_sides(work.pairs, m, n, uniform(seed, 4 * turn + 1), keys)
            zero = side_of(0.0, threshold)
        elif prefers_entries(column, n):
            which = lists[LISTED_ITEMS]
            m = read_entries(table.entries, column, work.rows, work.places, start, n, keys, which)
            low, high = key_range(keys, m, zero if m < n else np.int64(keys[0]))
        else:
            which, m = lists[EVERY_ITEM], n
            low, high = read_dense(table.dense, column, work.rows, start, n, keys)
        if low == high:
            work.constant[feature, 0], work.constant[feature, 1] = start, start + n
            continue
        if medians is None:  # noqa: SIM102
            if m < min(n, _FEW_ROWS) and search.gain > 0 and are_hopeless(search, work.items, which, m):
                continue

        n_sums, n_orders = search.stop_sum - search.first_sum, 1
        if categories is not None:  # noqa: SIM102
            if column.n_categories:
                n_orders = 1 if rules.is_random else min(n_sums, MOST_ORDERS)
                for i in range(n):
                    categories.keys[i] = keys[i]
        for order in range(n_orders):
            if categories is not None:  # noqa: SIM102
                if column.n_categories:
                    lane = search.first_sum + (below(seed, 4 * turn + 3, n_sums) + order) % n_sums
                    low, high = 1, order_categories(search, work.items, work.pairs, categories, lane, keys)
            search.trial, search.direction = search.trial + 1, column.direction
            if search.gain >= 0:
                search.bar = search.gain + tolerance(search)
            has_missing = low == MISSING_KEY
            if has_missing:
                below_lowest = uint32(TOP_KEY)
                for i in range(m):
                    below_lowest = min(below_lowest, uint32(keys[i] - 1))
                low = np.int64(below_lowest) + 1

            # The keys that may join the prefix: up to `rising` on the way up, and down to `falling` on the way down.
            rising, falling, position = high, (low if has_missing else high + 1), -1.0
            if m < n:
                rising, falling = zero - 1, zero + 1
            is_single = rules.is_random or (high == low + 1 and not has_missing)
            if is_single:
                if rules.is_random:
                    position = low + uniform(seed, 4 * turn + 1) * (high - low)
                cut = max(min(int(position), high - 1), low)
                if cut > rising or (has_missing and cut < high and uniform(seed, 4 * turn + 2) < 0.5):
                    rising, falling = low - 1, cut + 1
                else:
                    rising, falling = cut, high + 1

            for flipped in range(2):
                first, last, flip = (falling, high, TOP_KEY) if flipped else (low, rising, 0)
                if first > last:
                    continue
                search.flipped, search.most_rows = flipped, n - search.min_rows
                only = (first ^ flip if flipped else last) if is_single else -1
                if medians is None:  # noqa: SIM102
                    if is_single:
                        try_window(search, work.whole, work.items, work.cells, keys, which, m, first, last, only)
                        continue
                some_keys, some_items, size = keys, which, m
                if has_missing or m < n or is_single:
                    some_keys, some_items = taken_keys, taken_items
                    size = take(keys, which, m, first, last, flip, taken_keys, taken_items)
                    first, last = (last ^ flip, first ^ flip) if flipped else (first, last)
                    if flipped and has_missing and not is_single:  # missing against all others was tried on the way up
                        search.most_rows = min(search.most_rows, size - 1)
                if medians is None:
                    _search_keys(search, work, some_keys, some_items, size, first, last)
                else:
                    for i in range(size):
                        work.pairs[i] = np.int64(some_keys[i]) << 32 | some_items[i]
                    sorted_at = sort_pairs(work.pairs, size, first, last)
                    scan_medians(search, work.items, work.pairs, sorted_at, size, only, medians)

            if search.best_trial == search.trial:
                search.best_feature, search.position = feature, position
                if unranked is not None:
                    search.position = threshold
                if categories is not None:  # noqa: SIM102
                    if column.n_categories:
                        for i in range(high + 1):
                            categories.chosen[i] = categories.order[i]

    for turn in range(n_drawn):
        displaced = np.int64(features[turn])
        if displaced >= n_drawn:
            features[uint64(displaced)] = displaced
        features[turn] = turn
