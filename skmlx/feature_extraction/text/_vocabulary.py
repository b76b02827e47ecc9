"""`vocabulary_` is a plain dict that users may read and replace. Kernels search a table made from it."""

from typing import Any

import numpy as np

from skmlx._engines.text.spans import pack
from skmlx._engines.text.table import TermTable
from skmlx._runtime.jit import Array


def terms_by_column(vocabulary: dict[Any, int]) -> Array:
    size = len(vocabulary)
    columns = np.fromiter(vocabulary.values(), np.int64, size)
    order = np.argsort(columns, kind="stable")
    if (columns[order] != np.arange(size)).any():
        if len(np.unique(columns)) < size:
            raise ValueError("Vocabulary contains repeated indices.")
        raise ValueError(f"Vocabulary of size {size} doesn't contain index {np.setdiff1d(range(size), columns)[0]}.")
    return np.fromiter(vocabulary, object, size)[order]


class VocabularyMixin:
    vocabulary_: dict[Any, int]

    def _fingerprint(self) -> tuple[Any, ...]:
        """Changes when a term is added, removed or renamed."""
        return len(self.vocabulary_), next(reversed(self.vocabulary_.items()), None)

    def _remember_table(self, table: TermTable | None) -> None:
        self._cached_table = table and (table, self.vocabulary_, self._fingerprint())

    def _table(self) -> TermTable | None:
        """A table that numbers terms by their columns; None if some are not strings."""
        table, source, fingerprint = getattr(self, "_cached_table", None) or (None, None, None)
        if source is not self.vocabulary_ or fingerprint != self._fingerprint():
            terms = terms_by_column(self.vocabulary_).tolist()
            table = TermTable.of(pack(terms)) if all(issubclass(kind, str) for kind in set(map(type, terms))) else None
            self._remember_table(table)
        return table
