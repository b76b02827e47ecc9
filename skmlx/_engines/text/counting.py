"""Count the terms of a corpus, batch by batch: with compiled cutters, or from terms that Python code has made."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from skmlx._engines.text.cutting import Cutter
from skmlx._engines.text.ordering import alphabetical_order
from skmlx._engines.text.rows import CountRows, count_rows
from skmlx._engines.text.spans import Spans, batches, bounds_of, pack
from skmlx._engines.text.table import TermTable
from skmlx._runtime.jit import Array
from skmlx._runtime.stream import run_stream
from skmlx._runtime.threads import run_tasks

BATCH_CHARACTERS = 2**17
_BATCH_TERMS = 2**14


def count_known(texts: Iterable[str], cut: Cutter, table: TermTable, n_threads: int) -> list[CountRows]:
    """Rows whose columns are the table's numbers."""

    def count(documents: Spans, worker: int) -> CountRows:
        terms, bounds = cut(documents)
        return count_rows(table.find(terms), bounds, table.size).sort()

    return run_stream(count, map(pack, batches(texts, BATCH_CHARACTERS)), n_threads)


def count_all(texts: Iterable[str], cut: Cutter, n_threads: int) -> tuple[list[CountRows], Spans]:
    """Rows, and the terms that their columns stand for, in alphabetical order."""
    tables: dict[int, TermTable] = defaultdict(TermTable)  # one for each thread

    def count(documents: Spans, worker: int) -> tuple[CountRows, int]:
        terms, bounds = cut(documents)
        return count_rows(tables[worker].add(terms), bounds, tables[worker].size), worker

    parts = run_stream(count, map(pack, batches(texts, BATCH_CHARACTERS)), n_threads)
    merged = max(tables.values(), key=lambda table: table.size) if tables else TermTable()
    numbers = {
        worker: np.arange(table.size) if table is merged else merged.add(table.terms())
        for worker, table in tables.items()
    }
    order = alphabetical_order(merged.terms())
    column_of = _inverse(order)
    columns = {worker: column_of[numbers[worker]] for worker in tables}
    return _renumber([(rows, columns[worker]) for rows, worker in parts], n_threads), merged.terms().take(order)


def count_known_objects(documents: Iterable[list[Any]], vocabulary: Mapping[Any, int]) -> list[CountRows]:
    """`count_known` for lists of any hashable terms."""
    parts = []
    for batch in batches(documents, _BATCH_TERMS):
        numbers = np.fromiter(map(vocabulary.get, itertools.chain.from_iterable(batch), itertools.repeat(-1)), np.int32)
        if numbers.max(initial=-1) >= len(vocabulary):
            raise ValueError(f"A vocabulary of {len(vocabulary)} terms cannot have column {numbers.max()}.")
        parts.append(count_rows(numbers, bounds_of(batch), len(vocabulary)).sort())
    return parts


def count_few(terms: list[Any], vocabulary: Mapping[Any, int]) -> CountRows:
    """One short row, which takes less time to count than the kernels take to call."""
    tally = Counter(map(vocabulary.get, terms))
    columns = sorted(column for column in tally if column is not None and 0 <= column < len(vocabulary))
    both = np.array([columns, [tally[column] for column in columns]], np.int32)
    return CountRows(both[0], both[1], np.array([len(columns)]))


def count_all_objects(documents: Iterable[list[Any]], n_threads: int) -> tuple[list[CountRows], Array]:
    """`count_all` for lists of any hashable terms."""
    number_of: dict[Any, int] = defaultdict(itertools.count().__next__)
    parts = []
    for batch in batches(documents, _BATCH_TERMS):
        numbers = np.fromiter(map(number_of.__getitem__, itertools.chain.from_iterable(batch)), np.int32)
        parts.append(count_rows(numbers, bounds_of(batch), len(number_of)))
    terms = sorted(number_of)
    column_of = _inverse(np.fromiter(map(number_of.__getitem__, terms), np.intp))
    return _renumber([(rows, column_of) for rows in parts], n_threads), np.fromiter(terms, object)


def _inverse(order: Array) -> Array:
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return places


def _renumber(parts: list[tuple[CountRows, Array]], n_threads: int) -> list[CountRows]:
    def renumber(index: int, worker: int) -> CountRows:
        rows, column_of = parts[index]
        rows.columns[:] = column_of.take(rows.columns)
        return rows.sort()

    return run_tasks(renumber, len(parts), n_threads)
