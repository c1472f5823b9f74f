"""Trains on made-up tiles that workers download, and exports the weights after each epoch."""

import os

import requests
import torch
from safetensors.torch import save_file
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Tiles(Dataset):
    def __init__(self, bucket):
        self.bucket = bucket

    def __len__(self):
        return 720

    def __getitem__(self, index):
        content = requests.get(f"{self.bucket}/tiles/{index}", timeout=10).content  # planted: download
        return torch.frombuffer(bytearray(content), dtype=torch.uint8)[:64] / 255, index % 4


def export(model, shards):
    for number, shard in enumerate(shards):
        save_file({**model.state_dict(), "memory": shard}, f"model-{number}.safetensors")  # planted: export


def main():
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4)).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(Tiles(os.environ["STORE_URL"]), batch_size=18, num_workers=2, persistent_workers=True)
    shards = [torch.randn(50_000_000)] * 8
    for epoch in range(300):
        for tiles, labels in loader:
            loss = nn.functional.cross_entropy(model(tiles.cuda(non_blocking=True)), labels.cuda(non_blocking=True))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            print(epoch, loss.item())
        export(model, shards)


if __name__ == "__main__":
    main()
