"""Calls statvfs in a way that a dead file system cannot keep this process from ending.

Once a FUSE server has taken a request, the caller waits for the answer even after SIGKILL:
https://docs.kernel.org/filesystems/fuse.html#interrupting-filesystem-operations
Several cluster file systems wait in the same way, so these are asked by a child process, which can be left behind.
"""

import errno
import os
import subprocess
from collections.abc import Iterable

from gpuwhy.model.storage import is_remote
from gpuwhy.sources.isolation import PART_TIMEOUT

# A fatal signal ends a wait on these remote file systems, so they need no child process.
_KILLABLE = ("nfs", "nfs4", "ceph", "cifs", "smb3")
# This makes `stat` print the fields of `os.statvfs_result` in their order:
# https://www.gnu.org/software/coreutils/manual/html_node/stat-invocation.html
_FORMAT = "%s %S %b %f %a %c %d %d 0 %l"
_ERROR_NUMBERS = {os.strerror(number): number for number in errno.errorcode}


def statvfs(path: str, fstypes: Iterable[str]) -> os.statvfs_result:
    """Works like `os.statvfs`. `fstypes` are the types of the file systems that the call may have to wait for."""
    needs_a_child = any(each not in _KILLABLE and (is_remote(each) or each == "fuseblk") for each in fstypes)
    if not needs_a_child:
        return os.statvfs(path)
    try:
        child = subprocess.run(
            ["stat", "--file-system", f"--format={_FORMAT}", "--", path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={"LC_ALL": "C"},
            timeout=PART_TIMEOUT,
        )
    except FileNotFoundError:  # the caller would take this for a mount that has gone
        raise OSError("the program `stat` is in neither /bin nor /usr/bin; install coreutils") from None
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"no answer within {PART_TIMEOUT:g} s") from None
    if child.returncode:
        reason = child.stderr.decode(errors="replace").strip().rpartition(": ")[2]
        raise OSError(_ERROR_NUMBERS.get(reason, 0), reason, path)
    return os.statvfs_result(list(map(int, child.stdout.split())))
