"""Read a program, normalize its whitespace, expand its includes, and track each line's origin."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pystanbook._util.files import PathLike, as_path, read_text
from pystanbook._util.formatting import to_printable
from pystanbook.errors import ProgramError, SettingsError
from pystanbook.program.lexer import COMMENT_OR_STRING, is_code, split_tokens

MAX_PROGRAM_SIZE = 1_000_000

# Comments and strings match without a group, so that an #include inside them is skipped.
_INCLUDE = re.compile(
    rf"""#include[ \t]+(?:"([^"\n]+)"|<([^>\n]+)>|'([^'\n]+)'|(\S+))|#[^\n]*|{COMMENT_OR_STRING}""",
    re.DOTALL,
)
# Text copied from a web page or a PDF often has Unicode spaces and zero-width characters.
_UNICODE_SPACES = [0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000]
_ZERO_WIDTH_CHARACTERS = [0xAD, 0x200B, 0x2060, 0xFEFF]
_NORMALIZATION = dict.fromkeys(_UNICODE_SPACES, " ") | dict.fromkeys(_ZERO_WIDTH_CHARACTERS, "")

SourceLocation = tuple[str, int]


@dataclass(frozen=True)
class Source:
    """Self-contained text, and for each of its lines the user's file name and line number."""

    text: str
    origins: tuple[SourceLocation, ...]

    def locate_line(self, line: int) -> SourceLocation:
        """Return the origin of the one-based `line`, which is clamped to the lines of `text`."""
        return self.origins[min(max(line, 1), len(self.origins)) - 1]


def read_source(
    file: PathLike | None, code: str | None, include_paths: PathLike | Iterable[PathLike] | None
) -> Source:
    """Return the program in `file` or `code`, with its includes expanded.

    Includes are searched for in `include_paths`, then in the directories of the including files.
    """
    if (file is None) == (code is None):
        raise SettingsError("Pass exactly one of file (a path) and model_code= (a program's text).")
    if isinstance(include_paths, str | os.PathLike):
        include_paths = [include_paths]
    include_directories = [as_path(path) for path in include_paths or []]
    if file is None:
        if not isinstance(code, str):
            raise SettingsError(
                f"model_code must be a string, not {type(code).__name__}. Pass a path as file=."
            )
        name, directory = "model_code", Path()
    else:
        path = _validate_program_path(file)
        name, directory, code = to_printable(path.name), path.parent, _read_program_file(path)
    lines, origins, size = [], [], 0
    for line, origin in _expand_includes(code, name, [*include_directories, directory], ()):
        size += len(line) + 1
        _check_size(size, name)
        lines.append(line)
        origins.append(origin)
    text = to_printable("\n".join(lines))
    if not any(map(is_code, split_tokens(text))):
        raise ProgramError(f"{name} is empty: it has no Stan code.")
    return Source(text, tuple(origins))


def make_source(text: str, name: str) -> Source:
    """Return the Source of `text`, which has no includes, under the file name `name`."""
    return Source(text, tuple((name, i + 1) for i in range(text.count("\n") + 1)))


def _validate_program_path(file: PathLike) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise SettingsError(f"file must be a path, not {type(file).__name__}.")
    if isinstance(file, str) and re.search(r"[{\n]", file) and not os.path.isfile(file):
        raise ProgramError("file looks like a program's text, not a path. Pass it as model_code=.")
    return as_path(file)


def _check_size(size: int, name: str) -> None:
    if size > MAX_PROGRAM_SIZE:
        raise ProgramError(
            f"{name} is over the limit of {MAX_PROGRAM_SIZE:,} characters, with its includes. "
            "Pass large constants as data."
        )


def _read_program_file(path: Path) -> str:
    try:
        return read_text(path, 4 * MAX_PROGRAM_SIZE + 8)  # a character takes at most 4 bytes
    except OSError as error:
        raise ProgramError(f"Cannot read the Stan program {path}: {error.strerror}.") from None


def _expand_includes(
    text: str, name: str, directories: list[Path], ancestors: tuple[Path, ...]
) -> Iterator[tuple[str, SourceLocation]]:
    """Yield each line of the file `name` with its origin, expanding includes recursively.

    `directories` is the search path. `ancestors` are the includes being expanded, to detect cycles.
    """
    _check_size(len(text), name)
    text = re.sub(r"\r\n?", "\n", text).translate(_NORMALIZATION)
    offset, line_number = 0, 1
    for match in _INCLUDE.finditer(text):
        if not match.lastindex:
            continue
        preceding_text = text[offset : match.start()]
        yield from _iter_located_lines(preceding_text, name, line_number)
        offset = match.end()
        line_number += preceding_text.count("\n")
        included_name, location = match[match.lastindex], f"{name}, line {line_number}"
        candidates = (directory / included_name for directory in directories)
        path = next(filter(os.path.isfile, candidates), None)
        if path is None:
            raise ProgramError(
                f"{location}: cannot find the included file {included_name!r}. "
                "Pass its directory as include_paths=."
            )
        if path.resolve() in ancestors:
            raise ProgramError(f"{location}: {included_name!r} includes itself.")
        yield from _expand_includes(
            _read_program_file(path),
            to_printable(path.name),
            [*directories, path.parent],
            (*ancestors, path.resolve()),
        )
    yield from _iter_located_lines(text[offset:], name, line_number)


def _iter_located_lines(
    text: str, name: str, first_line_number: int
) -> Iterator[tuple[str, SourceLocation]]:
    for line_number, line in enumerate(text.split("\n"), first_line_number):
        yield line, (name, line_number)
