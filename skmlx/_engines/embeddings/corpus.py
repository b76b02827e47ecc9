"""A corpus as a stream of word numbers. It is read and cut once, and goes to disk if it is large."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from skmlx._engines.text.characters import word_roles
from skmlx._engines.text.counting import BATCH_CHARACTERS
from skmlx._engines.text.cutting import Pieces, words
from skmlx._engines.text.spans import batches, bounds_of, pack, unpack
from skmlx._engines.text.table import TermTable
from skmlx._runtime.jit import Array

BOUNDARY = -1  # stands between documents
BYTES_IN_MEMORY = 2**27
SLAB_TOKENS = 2**20


def token_batches(documents: Iterable[Any], lowercase: bool) -> Iterator[Pieces]:
    """The tokens of documents, each of which is a text or a list of strings."""
    for is_text, run in itertools.groupby(documents, lambda document: isinstance(document, str)):
        if is_text:
            for texts in batches(map(str.lower, run) if lowercase else run, BATCH_CHARACTERS):
                yield words(pack(texts), word_roles(), 1)
            continue
        for token_lists in batches(run, BATCH_CHARACTERS // 8):
            try:
                tokens = pack(list(itertools.chain.from_iterable(token_lists)))
            except TypeError:
                stray = next(token for tokens in token_lists for token in tokens if not isinstance(token, str))
                raise ValueError(f"Tokens must be strings, and one is {stray!r:.80}.") from None
            yield tokens, bounds_of(token_lists)


class Corpus:
    """Use it in a `with` block, which removes its file."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        self._table = TermTable()
        self._counts = np.zeros(0, np.int64)
        self.length = 0  # tokens and boundaries
        self.longest_document = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def read(self, documents: Iterable[Any], lowercase: bool) -> None:
        for tokens, bounds in token_batches(documents, lowercase):
            numbers = self._table.add(tokens)
            if self._table.size > len(self._counts):
                self._counts = np.pad(self._counts, (0, self._table.size))
            np.add.at(self._counts, numbers, 1)
            self._file.write(np.insert(numbers, bounds[1:], BOUNDARY).data)
            self.length += len(numbers) + len(bounds) - 1
            self.longest_document = max(self.longest_document, int(np.diff(bounds).max()))

    def vocabulary(self, min_count: int) -> tuple[list[str], Array, Array]:
        """The words that occur often enough, commonest first; their counts; and the row, or -1, of every number."""
        frequent = np.flatnonzero(self._counts >= min_count)
        frequent = frequent[np.argsort(-self._counts[frequent], kind="stable")]
        row_of = np.full(self._table.size, -1, np.int32)
        row_of[frequent] = np.arange(len(frequent))
        return unpack(self._table.terms().take(frequent)), self._counts[frequent], row_of

    def slabs(self) -> Iterator[Array]:
        self._file.seek(0)
        while slab := self._file.read(4 * SLAB_TOKENS):
            yield np.frombuffer(slab, np.int32)
