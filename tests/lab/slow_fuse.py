"""A FUSE file system with one file, whose reads take as long as a control file says.

Usage: MOUNTPOINT CONTROL MODE. In the mode `buffered_fuse` reads go through the page cache, as under rclone.
"""

import errno
import stat
import sys
import time
from pathlib import Path

from mfusepy import FUSE, FuseOSError, Operations


class SlowFile(Operations):
    use_ns = True

    def getattr(self, path, fh=None):
        if path not in ("/", "/big"):
            raise FuseOSError(errno.ENOENT)
        return {"st_mode": (stat.S_IFDIR if path == "/" else stat.S_IFREG) | 0o555, "st_size": 2**30, "st_nlink": 1}

    def read(self, path, size, offset, fh):
        time.sleep(float(Path(sys.argv[2]).read_text() or 0) / 1000)
        return bytes(size)


FUSE(SlowFile(), sys.argv[1], foreground=True, direct_io=sys.argv[3] == "fuse", ro=True)
