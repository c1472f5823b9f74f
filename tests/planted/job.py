"""A job's entry in its table, and the copy of its code that is run."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

MARKER = re.compile(r" +# planted$", re.MULTILINE)


@dataclass(frozen=True)
class Job:
    """Its code is NAME.py, or a folder NAME with a train.py. The cause, patterns and lines are model-labelled."""

    name: str
    framework: str  # It is "torch", "trainer", "lightning" or "jax".
    kernel_ms: float  # The made-up GPU takes this long for a layer's forward pass, or for a jitted call.
    cause: str = "none"
    patterns: tuple[str, ...] = ()
    thread: str = "main"
    wait: str = "spin"  # It is "sleep" for a job that waits for the GPU as with CUDA's blocking sync.

    @property
    def is_healthy(self):
        return self.cause == "none"

    def copy(self, set_name, folder):
        """Writes the code without its markers, and gives the script and the planted (file, line) pairs."""
        planted = set()
        for text, target in files_to_copy(Path(__file__).parent / set_name / self.name, folder):
            target.write_text(MARKER.sub("", text))
            planted |= {(str(target), line) for line in planted_lines(text)}
        assert bool(planted) != self.is_healthy, f"the markers of {self.name} contradict its cause"
        return folder / "train.py", planted


def files_to_copy(source, folder):
    """Gives the text of each of a job's files and its place in `folder`, whose subfolders it creates."""
    files = {"train.py": source.with_suffix(".py")}
    if source.is_dir():
        files = {path.relative_to(source): path for path in source.rglob("*.py")}
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        yield path.read_text(), folder / name


def planted_lines(text):
    """A marker covers all lines of a simple statement, but only its own line of a loop or another block."""
    marked = {number for number, line in enumerate(text.splitlines(), 1) if MARKER.search(line)}
    statements = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.stmt))
    spans = (range(node.lineno, node.end_lineno + 1) for node in statements if not hasattr(node, "body"))
    return marked.union(*(span for span in spans if marked.intersection(span)))
