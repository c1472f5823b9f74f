"""A DataLoader job whose workers never rest. Usage: FILE WORKERS. It keeps its number of batches in the file."""

import ctypes
import os
import sys

import torch


class Images(torch.utils.data.IterableDataset):
    def __iter__(self):
        image = torch.rand(1, 3, 256, 256)
        while True:
            yield sum(torch.nn.functional.interpolate(image, 224, mode="bicubic").mean() for _ in range(8))


ctypes.CDLL("libnvidia-ml.so.1")
torch.set_num_threads(1)
counter = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
loader = torch.utils.data.DataLoader(Images(), batch_size=None, num_workers=int(sys.argv[2]), prefetch_factor=8)
for number, _ in enumerate(loader):
    os.pwrite(counter, number.to_bytes(8), 0)
