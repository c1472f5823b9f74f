"""Says what it means when a thread sleeps in each system call.

The syscall file is described in https://man7.org/linux/man-pages/man5/proc_pid_syscall.5.html.
The numbers for x86_64 are from https://github.com/torvalds/linux/blob/v6.12/arch/x86/entry/syscalls/syscall_64.tbl,
and those for aarch64 from https://github.com/torvalds/linux/blob/v6.12/include/uapi/asm-generic/unistd.h.
"""

import os
import re
from enum import Enum, auto
from typing import NamedTuple

from gpuwhy.model.job import Wait

_FOR_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LINE = re.compile(r"-1( 0x[0-9a-f]{1,16}){2}\n?|\d{1,9}( 0x[0-9a-f]{1,16}){8}\n?", re.ASCII)
_MACHINES = ("x86_64", "aarch64")


class DescriptorArgument(Enum):
    DESCRIPTOR = auto()
    LISTENER = auto()
    POLL = auto()
    SELECT = auto()
    EPOLL = auto()


class Call(NamedTuple):
    blocked: Wait
    """An uninterruptible sleep in the call counts as this wait."""
    asleep: Wait | DescriptorArgument | None = None
    """An interruptible sleep counts as this wait, or is looked up by its descriptors. If None, `blocked` applies."""
    file: int | None = None
    """The argument at this index is the descriptor of the call's file."""
    flags: int | None = None
    """The argument at this index holds the open flags, which say whether the call writes."""


_UNKNOWN = Call(Wait.DISK, asleep=Wait.HIDDEN)
_PAGE_FAULT = Call(Wait.READ, asleep=Wait.HIDDEN)
# Each name is followed by its number on x86_64, and by that on aarch64 if it exists there.
_TABLE = {
    Call(Wait.READ, file=0, asleep=DescriptorArgument.DESCRIPTOR): (
        "read:0:63 readv:19:65 pread64:17:67 preadv:295:69 preadv2:327:286"
    ),
    Call(Wait.READ, file=0): (
        "getdents:78: getdents64:217:61 fstat:5:80 fstatfs:138:44 lseek:8:62 readahead:187:213 fadvise64:221:223 "
        "fgetxattr:193:10 flistxattr:196:13"
    ),
    # These calls look a file up by its path, so they have no descriptor.
    Call(Wait.READ): (
        "stat:4: lstat:6: newfstatat:262:79 statx:332:291 statfs:137:43 access:21: faccessat:269:48 "
        "faccessat2:439:439 readlink:89: readlinkat:267:78 getxattr:191:8 lgetxattr:192:9 listxattr:194:11 "
        "llistxattr:195:12 chdir:80:49 execve:59:221 execveat:322:281"
    ),
    Call(Wait.READ, flags=1): "open:2:",
    Call(Wait.READ, flags=2): "openat:257:56",
    # A copy has two ends, and counts as reading its source unless the kernel function says otherwise.
    Call(Wait.READ, file=1, asleep=Wait.HIDDEN): "sendfile:40:71",
    Call(Wait.READ, file=0, asleep=Wait.HIDDEN): "copy_file_range:326:285 splice:275:76",
    Call(Wait.WRITE, file=0, asleep=DescriptorArgument.DESCRIPTOR): (
        "write:1:64 writev:20:66 pwrite64:18:68 pwritev:296:70 pwritev2:328:287"
    ),
    Call(Wait.WRITE, file=0): (
        "fsync:74:82 fdatasync:75:83 sync_file_range:277:84 syncfs:306:267 ftruncate:77:46 fallocate:285:47 "
        "fchmod:91:52 fchown:93:55 fsetxattr:190:7 fremovexattr:199:16"
    ),
    # By the time that close waits, its descriptor is gone, and the number may be another file's.
    Call(Wait.WRITE): (
        "close:3:57 close_range:436:436 creat:85: truncate:76:45 sync:162:81 msync:26:227 rename:82: renameat:264:38 "
        "renameat2:316:276 unlink:87: unlinkat:263:35 mkdir:83: mkdirat:258:34 rmdir:84: link:86: linkat:265:37 "
        "symlink:88: symlinkat:266:36 mknod:133: mknodat:259:33 chmod:90: fchmodat:268:53 chown:92: lchown:94: "
        "fchownat:260:54 utime:132: utimes:235: utimensat:280:88 setxattr:188:5 lsetxattr:189:6 removexattr:197:14 "
        "lremovexattr:198:15"
    ),
    # Whether these calls read or write is stored in the job's memory, and not in their arguments.
    Call(Wait.DISK): (
        "io_submit:209:2 io_getevents:208:4 io_pgetevents:333:292 io_uring_enter:426:426 openat2:437:437"
    ),
    Call(Wait.HANDOFF, asleep=DescriptorArgument.DESCRIPTOR): (
        "connect:42:203 sendto:44:206 recvfrom:45:207 sendmsg:46:211 recvmsg:47:212 sendmmsg:307:269 recvmmsg:299:243"
    ),
    Call(Wait.HANDOFF, asleep=DescriptorArgument.LISTENER): "accept:43:202 accept4:288:242",
    Call(Wait.HANDOFF, asleep=DescriptorArgument.POLL): "poll:7: ppoll:271:73",
    Call(Wait.HANDOFF, asleep=DescriptorArgument.SELECT): "select:23: pselect6:270:72",
    Call(Wait.HANDOFF, asleep=DescriptorArgument.EPOLL): "epoll_wait:232: epoll_pwait:281:22 epoll_pwait2:441:441",
    Call(Wait.HANDOFF, asleep=Wait.LOCK): (
        "futex:202:98 futex_waitv:449:449 flock:73:32 fcntl:72:25 semop:65:193 semtimedop:220:192"
    ),
    Call(Wait.HANDOFF, asleep=Wait.SLEEP): (
        "nanosleep:35:101 clock_nanosleep:230:115 pause:34: rt_sigsuspend:130:133 rt_sigtimedwait:128:137"
    ),
    Call(Wait.HANDOFF): (
        "ioctl:16:29 wait4:61:260 waitid:247:95 fork:57: vfork:58: clone:56:220 clone3:435:435 exit:60:93 "
        "exit_group:231:94 msgrcv:70:188 msgsnd:69:189 mq_timedreceive:243:183 mq_timedsend:242:182 mmap:9:222 "
        "munmap:11:215 mremap:25:216 mprotect:10:226 madvise:28:233 brk:12:214 mlock:149:228 mlock2:325:284 "
        "mlockall:151:230 munlock:150:229 mbind:237:235 move_pages:279:239 migrate_pages:256:238 membarrier:324:283 "
        "sched_setaffinity:203:122 unshare:272:97 setns:308:268 socket:41:198 bind:49:200 setsockopt:54:208 "
        "getrandom:318:278"
    ),
}


def numbered_calls(machine: str) -> dict[int, tuple[str, Call]]:
    """Returns each system call's name and meaning by its number. An architecture outside the table has none."""
    if machine not in _MACHINES:
        return {}
    column = 1 + _MACHINES.index(machine)
    entries = ((entry.split(":"), call) for call, text in _TABLE.items() for entry in text.split())
    return {int(entry[column]): (entry[0], call) for entry, call in entries if entry[column]}


_CALLS = {number: call for number, (_, call) in numbered_calls(os.uname().machine).items()} | {-1: _PAGE_FAULT}


def parse_call(text: str) -> tuple[Call, list[int]]:
    """Parses a thread's syscall file into the call and its arguments.

    A thread that sleeps outside any call, as in a page fault, shows the number -1.
    """
    if not _LINE.fullmatch(text):
        return _UNKNOWN, []
    number, *words = text.split()
    call, arguments = _CALLS.get(int(number), _UNKNOWN), [int(word, 16) for word in words]
    if call.flags is not None and arguments[call.flags] & _FOR_WRITING:
        return Call(Wait.WRITE), arguments
    return call, arguments
