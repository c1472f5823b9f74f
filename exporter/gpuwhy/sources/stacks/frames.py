"""Turns py-spy's samples into the fields of a `Burst`: whole stacks only, bounded, and with their source lines."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from itertools import takewhile
from typing import Any

from gpuwhy.sources.stacks.py_spy import Thread

RawFrame = tuple[str, int, str]
RawStack = tuple[RawFrame, ...]

LONGEST_PATH, LONGEST_NAME, LONGEST_SOURCE = 300, 100, 200
_DEEPEST, _MOST_THREADS, _MOST_FRAMES, _MOST_FILES = 150, 32, 2000, 40
_INSTALLED = re.compile(r".*/(?:site-packages|dist-packages)/(?=[^/])|.*/(?=transformers_modules/)", re.DOTALL)
# The standard library, generated code, and the commands that pip writes.
_STANDARD = re.compile(r".*/lib(?:64)?/python\d[\d.]*t?/|.*/(?=torchinductor_)|(?=<|$)|.*/bin/(?=[\w-]+$)", re.DOTALL)
_LOOP = re.compile(r"(?:async )?for\b|while\b")
_COMPREHENSION = re.compile(r"\bfor \S.{0,80} in\b")
_DEFINITION = re.compile(r"(?:async def|def|class) +(\w+)")
# These start other people's code, or are servers whose users have no code of their own in them.
_RUNS_OTHERS = re.compile(
    r"torch\w*|transformers|trl|\w*lightning|accelerate|deepspeed|jax|vllm|sglang|text_generation_server|ray|celery"
    r"|dask|distributed|joblib|submitit|ipykernel\w*|IPython|debugpy|_?pytest|[ug]\w+corn"
)
_NO_NAME = ("<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>")


def condense(
    threads: Iterable[Thread], lines_of: Callable[[str], list[str]], package: str | None = None
) -> dict[str, Any]:
    """The files of `package` count as the job's own code."""
    files: dict[str, list[str]] = {}
    places: dict[tuple[Any, ...], int] = {}

    @cache
    def place(file: str, line: int, function: str) -> int | None:
        library, short = library_of(file)
        if library and library != package:
            fields: tuple[Any, ...] = (short[-LONGEST_PATH:], function[-LONGEST_NAME:], library[:LONGEST_NAME])
        else:
            if file not in files and len(files) < _MOST_FILES:
                files[file] = lines_of(file)
            lines = files.get(file, [])
            source = lines[line - 1].strip()[:LONGEST_SOURCE] if 0 < line <= len(lines) else None
            loops, around = _blocks_around(lines, line) if source else ((), "")
            # After a change of folder, a relative name may lead to another file.
            if not file.startswith("/") and around != function.rpartition(".")[2]:
                source, loops = None, ()
            fields = (file[-LONGEST_PATH:], function[-LONGEST_NAME:], None, line, source, loops)
        return places.setdefault(fields, len(places)) if len(places) < _MOST_FRAMES else places.get(fields)

    condensed = []
    # Threads that do many things come before those that only wait.
    for thread in sorted(threads, key=lambda each: (not each.is_first, -len(each.stacks)))[:_MOST_THREADS]:
        stacks: Counter[tuple[int | None, ...]] = Counter()
        for stack, count in _whole(thread.stacks).most_common():
            stacks[tuple(place(*frame) for frame in _named(_since_the_fork(stack))[-_DEEPEST:])] += count
        if kept := [(count, stack) for stack, count in stacks.items() if None not in stack]:
            condensed.append({"tid": thread.tid, "is_first": thread.is_first, "stacks": kept})
    names = ("file", "function", "library", "line", "source", "loops")
    return {"frames": [dict(zip(names, fields, strict=False)) for fields in places], "threads": condensed}


def own_package(threads: Iterable[Thread]) -> str | None:
    """The package that a job was started from, if it has no code outside of installed packages."""
    stacks = [stack for thread in threads if thread.is_first for stack, _ in _whole(thread.stacks).most_common()]
    files = dict.fromkeys(file for stack in stacks for file, _, _ in stack)
    libraries = [library for library, _ in map(library_of, files) if library != "python"]
    first = libraries[0] if libraries and None not in libraries else None
    return None if not first or _RUNS_OTHERS.fullmatch(first) else first


def library_of(file: str) -> tuple[str | None, str]:
    """The package that a file belongs to, or None for the job's own code, and the path from that package on."""
    if folder := _INSTALLED.match(file):
        short = file[folder.end() :]
        return short.partition("/")[0].removesuffix(".py") or "python", short
    folder = _STANDARD.match(file)
    return ("python", file[folder.end() :]) if folder else (None, file)


def _whole(stacks: Counter[RawStack]) -> Counter[RawStack]:
    """A stack that changed while it was read lacks its outer frames, so it starts somewhere else than the rest."""
    roots: Counter[tuple[str, str]] = Counter()
    for stack, count in stacks.items():
        if stack:
            roots[stack[0][0], stack[0][2]] += count
    usual = max(roots, key=roots.__getitem__, default=None)
    return Counter({stack: count for stack, count in stacks.items() if stack and (stack[0][0], stack[0][2]) == usual})


def _since_the_fork(stack: RawStack) -> RawStack:
    """A forked worker still carries the frames in which its parent stood."""
    starts = [index for index, (file, _, _) in enumerate(stack) if file.endswith("/multiprocessing/process.py")]
    return stack[starts[-1] :] if starts else stack


def _named(stack: RawStack) -> list[RawFrame]:
    """Up to Python 3.11 a comprehension has a frame of its own. It gets the name of the function around it."""
    named: list[RawFrame] = []
    for file, line, function in stack:
        is_inner = function.endswith(_NO_NAME) and named and named[-1][0] == file
        named.append((file, line, named[-1][2] if is_inner else function))
    return named


def _blocks_around(lines: list[str], line: int) -> tuple[tuple[int, ...], str]:
    """The loops around a line, and its function.

    It goes by indentation, since the job's Python may have newer syntax than this one can parse.
    """
    own, *following = [_code(each) for each in lines[line - 1 : line + 3]]
    # A comprehension may have its `for` on a later line.
    same_statement = takewhile(lambda each: not each.endswith((":", "(", "[", "{")), following)
    goes_on = any(map(_LOOP.match, same_statement))
    loops = [line] if goes_on or _LOOP.match(own) or _COMPREHENSION.search(own) else []
    depth = _indent(lines[line - 1])
    for number in range(line - 1, 0, -1):
        if not depth:
            break
        text = _code(lines[number - 1])
        if text and not text.startswith((")", "]", "}")) and _indent(lines[number - 1]) < depth:
            if definition := _DEFINITION.match(text):
                return tuple(reversed(loops)), definition[1]
            depth = _indent(lines[number - 1])
            loops += [number] if _LOOP.match(text) else []
    return tuple(reversed(loops)), "<module>"


def _code(line: str) -> str:
    return line[: 2 * LONGEST_SOURCE].partition("#")[0].strip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
