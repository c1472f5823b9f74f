"""A training job whose GPU step is a timed wait, reported to the stand-in. Everything else that it does is real.

Its one argument is JSON: {"busy_file", "folder", "settings", "after_onset"}. SIGUSR1 is the onset, from which
`after_onset` overrides `settings`. It may run under another Python than the tests; only loader="torch" needs PyTorch.
"""

import contextlib
import ctypes
import hashlib
import itertools
import json
import math
import mmap
import os
import queue
import random
import runpy
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
import time

MIB = 2**20
DEFAULTS = {
    # Fixed at the start.
    "loader": "torch",  # "torch", "threads", or "none" to load in the main thread
    "workers": 2,
    "epoch_batches": 0,  # above 0, the workers are replaced this often
    "helpers": False,  # 40 sleeping threads and a heartbeat on a TCP connection, as a real rank has
    "sleeping_threads": 0,
    "spinner": False,  # a native thread that polls, as NCCL's proxy does
    "anonymous_mib": 0,  # memory that each worker holds
    "server": None,  # [address, port] of the data server
    "socket_timeout": None,  # with one, Python waits in poll() instead of recv()
    "rank": None,  # 0 or 1, of a torch.distributed job that reduces over gloo after each step
    "collective_spins": True,  # the GPU looks busy meanwhile, as under NCCL
    "client": False,  # reports through gpuwhy.client
    "start_up_ms": 0,  # above 0, it takes no step until the onset, and then first computes for this long
    # For each batch.
    "decode_ms": 8,
    "decode_holds_gil": False,
    "child_decode_ms": 0,  # CPU time of a process that is started for the batch
    "matrix_products": 0,  # small ones in NumPy, whose thread pool has a thread for each core
    "read": None,  # "cached", "cold", "direct", "mmap", "small_files", "fuse" or "buffered_fuse"
    "read_kib": 4096,
    "touch_pages": 0,  # of the anonymous memory, at random
    "fetch_kib": 0,
    "server_think_ms": 0,
    # For each step.
    "step_ms": 50,
    "spin": True,  # waits for the GPU by spinning, as CUDA does by default; otherwise it blocks on a lock
    "main_cpu_ms": 0,
    "main_sleep_ms": 0,
    "main_lock_ms": 0,
    "main_call_ms": 0,  # a call to the data server, which answers after this long
    "main_vfork_ms": 0,  # sleeps uninterruptibly, without any I/O
    "request_gap_ms": 0,  # waits on a listening port, as a server does
    "stops": False,
    "checkpoint_every": 0,
    "checkpoint_mib": 0,
    "checkpoint_syncs": True,  # otherwise it serializes into the page cache, as torch.save does
}
ARGUMENTS = json.loads(sys.argv[1]) if __name__ == "__main__" else {}
ONSET = mmap.mmap(-1, 1)  # shared with the workers
RUN_AHEAD = 0.005  # kernels are queued, so the host is free a little before its GPU
BLOCK = bytes(65536)
OWN = threading.local()


def setting(name):
    return (DEFAULTS | ARGUMENTS["settings"] | (ARGUMENTS["after_onset"] if ONSET[0] else {}))[name]


def own(name, make):
    """One for each worker, whether that is a thread or a forked process."""
    key = f"{name}{os.getpid()}"
    if not hasattr(OWN, key):
        setattr(OWN, key, make())
    return getattr(OWN, key)


def compute(milliseconds, holds_gil=False):
    until = time.thread_time() + milliseconds / 1000
    while time.thread_time() < until:
        sum(range(5000)) if holds_gil else hashlib.sha256(BLOCK).digest()


def read(mode, length):
    folder = ARGUMENTS["folder"]
    if mode == "small_files":
        for _ in range(length // 4096):
            with open(f"{folder}/data/small/{random.randrange(4096)}", "rb", buffering=0) as file:
                file.read()
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return
    path = f"{folder}/remote/big" if mode.endswith("fuse") else f"{folder}/data/big"
    descriptor = os.open(path, os.O_RDONLY | (os.O_DIRECT if mode == "direct" else 0))
    offset = random.randrange(os.fstat(descriptor).st_size // length) * length
    if mode in ("cold", "mmap", "buffered_fuse"):
        os.posix_fadvise(descriptor, offset, length, os.POSIX_FADV_DONTNEED)
    if mode == "mmap":
        with mmap.mmap(descriptor, length, prot=mmap.PROT_READ, offset=offset) as mapped:
            mapped[::4096]
    else:
        os.preadv(descriptor, [own(f"buffer{length}", lambda: mmap.mmap(-1, length))], offset)
    os.close(descriptor)


def anonymous_memory():
    memory = mmap.mmap(-1, setting("anonymous_mib") * MIB, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    while memory.tell() < len(memory):
        memory.write(os.urandom(4096) * 256)
    return memory


def connect():
    return socket.create_connection(tuple(setting("server")), timeout=setting("socket_timeout"))


def fetch(connection, length, think_ms):
    connection.sendall(struct.pack("II", length, think_ms))
    while length > 0:
        length -= len(connection.recv(min(length, MIB))) or length


def load_batch():
    if setting("read"):
        read(setting("read"), setting("read_kib") * 1024)
    if setting("anonymous_mib"):
        memory = own("memory", anonymous_memory)
        for _ in range(setting("touch_pages")):
            memory[random.randrange(len(memory))] = 1
    if setting("server"):
        connection = own("connection", connect)
        if setting("fetch_kib"):
            fetch(connection, setting("fetch_kib") * 1024, setting("server_think_ms"))
    if setting("child_decode_ms"):
        code = f"import time\nwhile time.process_time() < {setting('child_decode_ms') / 1000}: pass"
        subprocess.run([sys.executable, "-S", "-c", code], check=True)
    if setting("matrix_products"):
        import numpy

        matrix = own("matrix", lambda: numpy.ones((256, 256)))
        for _ in range(setting("matrix_products")):
            matrix @ matrix
    compute(setting("decode_ms"), setting("decode_holds_gil"))


def torch_batches():
    import torch

    class Batches(torch.utils.data.Dataset):
        def __len__(self):
            return setting("epoch_batches") or 10**6

        def __getitem__(self, index):
            load_batch()
            return torch.zeros(16384)

    torch.set_num_threads(1)
    loader = torch.utils.data.DataLoader(Batches(), batch_size=None, num_workers=setting("workers"))
    return itertools.chain.from_iterable(itertools.repeat(loader))


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def thread_batches():
    ready = queue.Queue(4)

    def work():
        while True:
            ready.put(load_batch())

    for _ in range(setting("workers")):
        in_background(work)
    while True:
        yield ready.get()


def start_helpers():
    def heartbeat():
        connection = connect()
        while True:
            fetch(connection, 1, 1000)

    for _ in range(setting("sleeping_threads")):
        in_background(threading.Event().wait)
    if setting("helpers"):
        for _ in range(40):
            in_background(threading.Event().wait)
        if setting("server"):
            in_background(heartbeat)
            in_background(connect().recv, 1)
    if setting("spinner"):
        libc, lock = ctypes.CDLL(None), ctypes.pointer(ctypes.c_int())
        libc.pthread_spin_init(lock, 0)
        libc.pthread_spin_lock(lock)
        in_background(libc.pthread_spin_lock, lock)


def join_ranks():
    import torch

    store = f"file://{ARGUMENTS['folder']}/ranks"
    torch.distributed.init_process_group("gloo", init_method=store, rank=setting("rank"), world_size=2)
    gradients = torch.zeros(16384)
    return lambda: torch.distributed.all_reduce(gradients)


def make_reporter():
    """From the one file, as a user who has copied it."""
    module = runpy.run_path(os.path.join(os.path.dirname(__file__), "../../exporter/gpuwhy/client.py"))
    return module["Reporter"](f"{ARGUMENTS['folder']}/out/client.sock", flops_per_token=1e9)


def step_ring(path):
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    os.ftruncate(descriptor, 512 * 16)
    ring = mmap.mmap(descriptor, 0)
    return lambda step, start, end: struct.pack_into("dd", ring, step % 512 * 16, start, end)


def wait_in_vfork(milliseconds):
    """The parent of a child that shares its memory sleeps uninterruptibly until that child ends."""
    libc, stack = ctypes.CDLL(None), own("stack", lambda: ctypes.create_string_buffer(65536))
    clone_vm_and_vfork, top = 0x4100, ctypes.c_void_p(ctypes.addressof(stack) + len(stack))
    os.waitpid(libc.clone(libc.usleep, top, clone_vm_and_vfork | signal.SIGCHLD, 1000 * milliseconds), 0)


def start_up():
    print("running", flush=True)
    while not ONSET[0]:
        time.sleep(0.05)
    compute(setting("start_up_ms"))


def between_steps(step):
    if setting("stops"):
        os.kill(os.getpid(), signal.SIGSTOP)
    compute(setting("main_cpu_ms"))
    if setting("main_sleep_ms"):
        time.sleep(setting("main_sleep_ms") / 1000)
    if setting("main_lock_ms"):
        threading.Event().wait(setting("main_lock_ms") / 1000)
    if setting("main_call_ms"):
        fetch(own("tracker", connect), 1, setting("main_call_ms"))
    if setting("main_vfork_ms"):
        wait_in_vfork(setting("main_vfork_ms"))
    if setting("request_gap_ms"):
        listener = own("listener", lambda: socket.create_server(("127.0.0.1", 0)))
        select.select([listener], [], [], random.expovariate(1000 / setting("request_gap_ms")))
    if setting("checkpoint_every") and step % setting("checkpoint_every") == 0:
        with open(f"{ARGUMENTS['folder']}/data/checkpoint", "wb", buffering=0) as file:
            weights = own("weights", lambda: bytes(setting("checkpoint_mib") * MIB))
            file.write(weights)
            os.fsync(file.fileno()) if setting("checkpoint_syncs") else hashlib.sha256(weights).digest()


def main():
    signal.signal(signal.SIGUSR1, lambda *_: ONSET.__setitem__(0, 1))
    with contextlib.suppress(OSError):  # outside the host's PID namespace, gpuwhy looks for a GPU library
        ctypes.CDLL("libnvidia-ml.so.1")
    start_helpers()
    loaders = {"torch": torch_batches, "threads": thread_batches, "none": lambda: iter(load_batch, "never")}
    log_busy, log_work, end = step_ring(ARGUMENTS["busy_file"]), step_ring(f"{ARGUMENTS['busy_file']}.work"), 0
    all_reduce = None if setting("rank") is None else join_ranks()
    reporter, batches = make_reporter() if setting("client") else None, loaders[setting("loader")]()
    if setting("start_up_ms"):
        start_up()
    for step, _ in enumerate(reporter.wrap(batches) if reporter else batches):
        between_steps(step)
        start = max(time.monotonic(), end)
        end = start + setting("step_ms") / 1000
        spins = all_reduce and setting("collective_spins")
        log_work(step, start, end)
        log_busy(step, start, math.inf if spins else end)
        while (left := end - RUN_AHEAD - time.monotonic()) > 0:
            hashlib.sha256(BLOCK).digest() if setting("spin") else threading.Event().wait(left)
        if all_reduce:
            all_reduce()
            log_busy(step, start, max(time.monotonic(), end) if spins else end)
        if reporter:
            reporter.step(tokens=20_000)
        if step == 8:
            print("running", flush=True)


if __name__ == "__main__":
    main()
