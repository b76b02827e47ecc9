"""A model's document as a file."""

import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import orjson

from skmlx.ensemble._boosting.xgb_files import ubjson


def write_document(document: dict[str, Any], fname: Any) -> None:
    """As XGBoost does: JSON if the name ends in .json, and otherwise UBJSON. The file changes only if all goes well."""
    path = Path(fname).expanduser()
    is_json = path.name.lower().endswith(".json")
    data = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY) if is_json else ubjson.dumps(document)
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to save {path.name!r} in.")
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_bytes(source: Any) -> bytes:
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"A model is loaded from a path or from bytes, got {type(source).__name__}.")
    return Path(source).expanduser().read_bytes() if isinstance(source, str | os.PathLike) else bytes(source)


def parse_document(data: bytes) -> Any:
    if data.startswith(b"{L"):
        return ubjson.loads(data)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:  # XGBoost may write NaN and Infinity, which only the slower parser takes
        return json.loads(data)
