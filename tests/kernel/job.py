"""The job of `gpu_job.py`, whose main thread does real work for each step, which takes $STEP seconds or 0.25.

job.py FOLDER [direct PATH READS | cached PATH | fetch ADDRESS KIB | touch MIB | compute SECONDS]
"""

import mmap
import os
import socket
import struct
import sys
import time

import gpu_job

PAGE = 4096


def direct(path, reads):
    file, page = os.open(path, os.O_RDONLY | os.O_DIRECT), mmap.mmap(-1, PAGE)
    while True:
        yield [os.preadv(file, [page], PAGE * each) for each in range(int(reads))]


def cached(path):
    buffer = bytearray(1 << 20)
    while True:
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
        yield


def fetch(address, kib):
    """From `tests/lab/data_server.py`."""
    connection = socket.create_connection((address, 9000))
    while True:
        connection.sendall(struct.pack("II", int(kib) << 10, 0))
        yield connection.recv(int(kib) << 10, socket.MSG_WAITALL)


def touch(mib):
    memory = bytearray(int(mib) << 20)
    while True:
        memory[::PAGE] = b"1" * (len(memory) // PAGE)
        yield


def compute(seconds):
    while True:
        until = time.thread_time() + float(seconds)
        while time.thread_time() < until:
            sum(range(1000))
        yield


if __name__ == "__main__":
    folder, kind, *words = sys.argv[1:]
    batches = {each.__name__: each for each in (direct, cached, fetch, touch, compute)}[kind](*words)
    gpu_job.prepare_the_batch = lambda *_: next(batches)
    gpu_job.STEP_SECONDS = float(os.environ.get("STEP", gpu_job.STEP_SECONDS))
    gpu_job.main(folder, seconds=900, busy=1)
