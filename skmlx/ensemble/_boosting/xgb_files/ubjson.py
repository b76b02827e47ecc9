"""XGBoost's dialect of Universal Binary JSON, in which every length is 64 bits.

It reads no other, and the UBJSON libraries write the shortest length that fits.
"""

import struct
from typing import Any

import numpy as np

_CODES = dict(zip(b"iUIlLdD", "bBhiqfd", strict=True))
_SCALARS = {marker: struct.Struct(f">{code}") for marker, code in _CODES.items()}
_DTYPES = {marker: np.dtype(f">{code}") for marker, code in _CODES.items()}
_MARKERS = {dtype.newbyteorder("="): marker for marker, dtype in _DTYPES.items()}
_CONSTANTS = {ord("T"): True, ord("F"): False, ord("Z"): None}
_LENGTH = struct.Struct(">Bq")
_OBJECT, _OBJECT_END, _ARRAY, _ARRAY_END, _TYPED, _COUNTED, _TEXT, _LONG = b"{}[]$#SL"


def _text(text: str) -> bytes:
    return _LENGTH.pack(_LONG, len(encoded := text.encode())) + encoded


def dumps(value: Any) -> bytes:
    """From dicts, lists, text, integers and arrays."""
    parts: list[bytes] = []
    keys: dict[str, bytes] = {}

    def write(value: Any) -> None:
        if isinstance(value, np.ndarray):
            marker = _MARKERS[value.dtype]
            parts.append(struct.pack(">2sB2sq", b"[$", marker, b"#L", len(value)))
            parts.append(value.astype(_DTYPES[marker]).tobytes())
        elif isinstance(value, str):
            parts.append(b"S" + _text(value))
        elif isinstance(value, dict):
            parts.append(b"{")
            for key, member in value.items():
                parts.append(keys.get(key) or keys.setdefault(key, _text(key)))
                write(member)
            parts.append(b"}")
        elif isinstance(value, list):
            parts.append(b"[#" + _LENGTH.pack(_LONG, len(value)))
            for member in value:
                write(member)
        else:
            parts.append(_LENGTH.pack(_LONG, value))

    write(value)
    return b"".join(parts)


def loads(data: bytes) -> Any:
    """Typed arrays become views of `data`. Each step consumes a byte, so the work is bounded by its size."""

    def length(at: int) -> int:
        marker, count = _LENGTH.unpack_from(data, at)
        if marker != _LONG or not 0 <= count <= len(data) - at - 9:
            raise ValueError(f"the length at byte {at} is damaged")
        return count

    def read(at: int) -> tuple[Any, int]:
        marker = data[at]
        if marker == _ARRAY and data[at + 1] == _TYPED:
            array = np.frombuffer(data, _DTYPES[data[at + 2]], length(at + 4), at + 13)
            return array, at + 13 + array.nbytes
        if marker == _TEXT:
            end = at + 10 + length(at + 1)
            return data[at + 10 : end].decode(), end
        if marker == _OBJECT:
            members, at = {}, at + 1
            while data[at] != _OBJECT_END:
                end = at + 9 + length(at)
                key = data[at + 9 : end].decode()
                members[key], at = read(end)
            return members, at + 1
        if marker == _ARRAY:
            items: list[Any] = []
            count, at = (length(at + 2), at + 11) if data[at + 1] == _COUNTED else (None, at + 1)
            while data[at] != _ARRAY_END if count is None else len(items) < count:
                item, at = read(at)
                items.append(item)
            return items, at + (count is None)
        if marker in _CONSTANTS:
            return _CONSTANTS[marker], at + 1
        return _SCALARS[marker].unpack_from(data, at + 1)[0], at + 1 + _SCALARS[marker].size

    try:
        return read(0)[0]
    except (IndexError, KeyError, struct.error):
        raise ValueError("its UBJSON is cut short or damaged") from None
