"""Trains on images that are streamed from a bucket, one object at a time."""

import os
from urllib.request import urlopen

import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


class Bucket:
    def __init__(self, endpoint, name):
        self.prefix = f"{endpoint}/{name}"

    def get(self, key):
        return urlopen(f"{self.prefix}/{key}").read()  # planted


class Images(IterableDataset):
    def __init__(self, bucket):
        self.bucket = bucket

    def __iter__(self):
        worker = get_worker_info()
        for index in range(worker.id, 1_000_000, worker.num_workers):
            pixels = torch.frombuffer(bytearray(self.bucket.get(f"{index:08}.raw")), dtype=torch.uint8)
            yield pixels[:256].float() / 255, index % 10


if __name__ == "__main__":
    loader = DataLoader(Images(Bucket(os.environ["STORE_URL"], "images")), batch_size=16, num_workers=2)
    model = nn.Sequential(nn.Linear(256, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10)).to("cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, batch in enumerate(loader):
        images, labels = (part.to("cuda") for part in batch)
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 10 == 0:
            print(step, loss.item())
