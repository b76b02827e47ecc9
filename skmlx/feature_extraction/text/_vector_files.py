"""The word2vec file formats. A header gives the number of words and of dimensions; then comes each word, a space
and its vector, as decimal numbers or as little-endian float32. A name that ends in `.gz` is compressed.
"""

import codecs
import gzip
import io
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skmlx._base.memory import require_memory
from skmlx._runtime.jit import Array

Records = Iterator[tuple[str, Array]]
_HEADER = re.compile(r"\s*(\d+)\s+([1-9]\d*)\s*")
_SEPARATOR = re.compile("[ \t\r\n]")  # other blanks, such as the no-break space, occur inside published words


def _open(path: Any, mode: str) -> Any:
    return (gzip.open if os.fspath(path).endswith(".gz") else open)(path, mode)


def write_vectors(path: Any, words: Sequence[str], vectors: Array, binary: bool) -> None:
    for word in words:
        if not word or _SEPARATOR.search(word):
            raise ValueError(f"The word2vec formats cannot hold {word!r}: it is empty or has a blank. Use pickle.")
    names = [f"{word} ".encode() for word in words]  # any failure comes before an old file is overwritten
    template = b" ".join([b"%.9g"] * vectors.shape[1])
    with _open(path, "wb") as file:
        file.write(b"%d %d\n" % vectors.shape)
        for name, vector in zip(names, vectors.astype("<f4", copy=False), strict=True):
            file.write(name + (vector.tobytes() if binary else template % tuple(vector.tolist())) + b"\n")


def read_vectors(path: Any, binary: bool, encoding: str, limit: int | None) -> tuple[dict[str, int], Array]:
    """Each word's row, and the vectors. A word that comes twice keeps its first vector."""
    if codecs.lookup(encoding).name == "utf-8" and not binary:
        encoding = "utf-8-sig"
    try:
        with _open(path, "rb") as file:
            if binary:
                count, size = _parse_header(file.readline(100).decode("utf-8-sig"))
                return _collect(_binary_records(file, size, encoding), count, size, limit)
            with io.TextIOWrapper(file, encoding) as text:
                lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
                count, size = _parse_header(next(lines, (0, ""))[1])
                return _collect(_text_records(lines, size), count, size, limit)
    except UnicodeDecodeError as error:
        raise ValueError(f"Cannot read {path} with binary={binary}: {error}. Check `binary` and `encoding`.") from error
    except (ValueError, EOFError) as error:  # gzip reports truncation with the second
        raise ValueError(f"Cannot read {path} with binary={binary}: {error}") from error


def _parse_header(line: str) -> tuple[int, int]:
    if not (header := _HEADER.fullmatch(line)):
        raise ValueError(f"the first line must give the number of words and of dimensions, but is {line[:40]!r}.")
    return int(header[1]), int(header[2])


def _collect(records: Records, count: int, size: int, limit: int | None) -> tuple[dict[str, int], Array]:
    wanted = count if limit is None else min(count, limit)
    require_memory(4 * wanted * size, f"its header's {wanted} x {size} matrix", "Pass `limit` to read fewer words.")
    vocabulary: dict[str, int] = {}
    vectors, found = np.empty((wanted, size), np.float32), 0
    for word, vector in itertools.islice(records, wanted):
        found += 1
        if not np.isfinite(vector).all():
            raise ValueError(f"the vector of {word!r} holds NaN or infinity.")
        if word not in vocabulary:
            vectors[len(vocabulary)] = vector
            vocabulary[word] = len(vocabulary)
    if found < wanted:
        raise ValueError(f"the file is truncated: its header promises {count} words, and it holds {found}.")
    if wanted == count and next(records, None):
        raise ValueError(f"the file holds more words than the {count} that its header promises.")
    if not vocabulary:
        raise ValueError("the file holds no words.")
    return vocabulary, vectors[: len(vocabulary)]


def _text_records(lines: Iterator[tuple[int, str]], size: int) -> Records:
    for number, line in lines:
        word, *rest = _SEPARATOR.split(line.lstrip(" \t"), 1)
        fields = "".join(rest).split()
        if line[-1] != "\n" and (len(fields) < size or _stops_short(fields)):
            raise ValueError(f"the file is truncated in line {number}. If that line is whole, add a line break.")
        if len(fields) != size:
            raise ValueError(f"line {number} should hold a word and {size} numbers, not {len(fields)}: {line[:40]!r}.")
        try:
            vector = np.array(fields, np.float32)
        except ValueError as error:
            raise ValueError(f"line {number} has a bad number, or the file is truncated there: {error}.") from error
        yield word, vector


def _stops_short(fields: list[str]) -> bool:
    """Whether the last number of a line without a line break has lost digits that all the others have."""
    *others, last = (len(field.partition(".")[2]) for field in fields)
    fewest = min(others, default=0)
    return fewest >= 4 and last < (fewest if fewest == max(others) else fewest - 1)  # shortest forms vary in length


def _binary_records(file: Any, size: int, encoding: str) -> Records:
    buffer, position = b"", 0
    while True:
        space = buffer.find(b" ", position)
        end = space + 1 + 4 * size
        if space >= 0 and end <= len(buffer):
            yield buffer[position:space].lstrip(b"\r\n").decode(encoding), np.frombuffer(buffer, "<f4", size, space + 1)
            position = end
        elif more := file.read(max(2**20, len(buffer) - position)):
            buffer, position = buffer[position:] + more, 0
        elif buffer[position:].strip():
            raise ValueError("the file is truncated within a vector.")
        else:
            return
