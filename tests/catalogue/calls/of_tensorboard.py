from pathlib import Path

import torch
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard._convert_np import make_np

WRITER, VALUES = SummaryWriter("logs"), torch.rand(3, 400, 400)


def fetch_row():
    halves = VALUES.bfloat16()
    while True:
        make_np(halves)
        yield


def histograms_row():
    while True:
        WRITER.add_histogram("weights", VALUES)
        yield


def images_row():
    while True:
        WRITER.add_image("samples", VALUES)
        yield


def scalars_row():
    while True:
        WRITER.add_scalar("loss", 1.0)
        WRITER.flush()
        yield


def writer_thread_row():
    """The writer's own thread makes this call."""
    records = RecordWriter(Path("records").open("wb"))  # noqa: SIM115
    while True:
        records.write(bytes(9000))
        yield
