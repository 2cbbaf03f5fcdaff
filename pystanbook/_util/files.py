"""Path expansion, text decoding and atomic writes."""

import errno
import json
import os
import secrets
from pathlib import Path

from pystanbook.errors import SettingsError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    """Return `path` with ``~`` expanded, unless a file with the literal name exists."""
    try:
        return Path(path) if os.path.lexists(path) else Path(path).expanduser()
    except RuntimeError:
        raise SettingsError(
            f"{path} names the home directory of a user who does not exist."
        ) from None


def read_text(path: Path, max_bytes: int = -1) -> str:
    """Read UTF-8, UTF-16 or UTF-32 text, with or without a BOM, replacing invalid bytes."""
    with path.open("rb") as file:  # a single read, because `path` may be a pipe
        content = file.read(max_bytes)
    return content.decode(json.detect_encoding(content), errors="replace")


def write_atomically(file: PathLike, content: bytes | memoryview) -> None:
    """Replace `file` with `content` atomically. A pipe or a device is written to directly."""
    path = as_path(file)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
        else:
            _replace_file(path.resolve(), content)
    except OSError as error:
        if error.errno:  # report the user's path, not the temporary one
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def _replace_file(target: Path, content: bytes | memoryview) -> None:
    """Write `content` to a temporary file, and rename that to `target`."""
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        # Create it with the permissions of the file that it replaces.
        temporary_path.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
