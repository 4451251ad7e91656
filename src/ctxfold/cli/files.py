"""JSON in and out."""

import json
import sys
from contextlib import nullcontext
from typing import Any

from ctxfold.dialects.plain import MAX_BYTES, MAX_DEPTH
from ctxfold.errors import InvalidRequest


def read_request(path: str) -> Any:
    name = "standard input" if path == "-" else path
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InvalidRequest(f"{name}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    if not data.strip():
        raise InvalidRequest(f"{name}: empty")
    try:
        return json.loads(data)
    except UnicodeDecodeError:
        raise InvalidRequest(f"{name}: not UTF-8 text") from None
    except ValueError as error:
        raise InvalidRequest(f"{name}: not JSON: {error}") from None
    except RecursionError:
        raise InvalidRequest(f"{name}: nested more than {MAX_DEPTH} levels deep") from None


def write(text: str) -> None:
    """UTF-8 whatever the console's encoding. A lone surrogate becomes the escape that JSON has for it."""
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()
