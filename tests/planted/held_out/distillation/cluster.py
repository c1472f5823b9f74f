"""What the job needs to know of its scheduler."""

from pathlib import Path
from time import sleep as pause


class Preemption:
    attempts = 3
    delay = 0.1

    def __init__(self, flag):
        self.flag = Path(flag)

    def is_requested(self):
        # A file can appear late on the shared file system.
        for _ in range(self.attempts):
            if self.flag.exists():
                return True
            pause(self.delay)  # planted
        return False
