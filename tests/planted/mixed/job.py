"""The entry of a job with several problems, and the timed copy of its code that is run."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from tests.planted.job import files_to_copy

MARKER = re.compile(r" +# planted: (\w+)$")


@dataclass(frozen=True)
class Problem:
    """Its lines end in `# planted: NAME`. Its causes and lines are model-labelled."""

    name: str
    design: float  # The share of the job's time that it is meant to take. Scores use the share that is timed.
    causes: tuple[str, ...]
    in_workers: bool = False  # If so, the main thread's wait for a DataLoader's workers is timed.
    periodic: bool = False


@dataclass(frozen=True)
class Job:
    """Its code is NAME.py, or a folder NAME with a train.py."""

    name: str
    kernel_ms: float
    problems: tuple[Problem, ...]
    wait: str = "spin"

    @property
    def sections(self):
        return {problem.name: number for number, problem in enumerate(self.problems, 1)}

    @property
    def loader_section(self):
        (number,) = [self.sections[problem.name] for problem in self.problems if problem.in_workers] or [0]
        return number

    def copy(self, set_name, folder):
        """Writes the timed code, and gives the script and each problem's planted (file, line) pairs."""
        planted = {problem.name: [] for problem in self.problems}
        timed = {problem.name: self.sections[problem.name] for problem in self.problems if not problem.in_workers}
        for text, target in files_to_copy(Path(__file__).parent / set_name / self.name, folder):
            code, names = with_sections(text, timed)
            target.write_text(code)
            for line, name in names.items():
                planted[name].append((str(target), line))
        assert all(planted.values()), f"a problem of {self.name} has no marker"
        return folder / "train.py", planted


def marked_statements(text):
    """A marker on the first line of a statement covers all its lines, and the body of a loop or another block."""
    statements = {node.lineno: node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt)}
    for number, line in enumerate(text.splitlines(), 1):
        if marker := MARKER.search(line):
            yield marker[1], statements[number]


def with_sections(text, timed):
    """Gives the code without its markers, and the name of the problem on each of its planted lines.

    A statement whose problem is in `timed` moves into a `with` block, which leaves its own text and frames as they are.
    """
    marked = {}
    for name, node in marked_statements(text):
        assert node.lineno not in marked, f"the marker on line {node.lineno} lies within another"
        marked |= dict.fromkeys(range(node.lineno, node.end_lineno + 1), (name, node))
    lines, names = [], {}
    for number, line in enumerate(text.splitlines(), 1):
        name, node = marked.get(number, (None, None))
        if name in timed and number == node.lineno:
            lines.append(f"{' ' * node.col_offset}with section({timed[name]}):")
        lines.append("    " * (name in timed) + MARKER.sub("", line))
        if name:
            names[len(lines)] = name
    return "\n".join(lines) + "\n", names
