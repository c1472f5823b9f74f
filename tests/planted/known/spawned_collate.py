"""Trains on point clouds, whose neighbours are found when a batch is put together."""

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Clouds(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        return np.random.default_rng(index).normal(size=(128, 3)).astype(np.float32), index % 5


def collate(samples):
    points = np.concatenate([cloud for cloud, _ in samples])
    neighbours = np.argsort(  # planted
        np.linalg.norm(points[:, None] - points[None], axis=-1),
        axis=1,
        kind="stable",
    )[:, :4]
    features = points[neighbours].reshape(len(samples), -1, 12).mean(1)
    return torch.from_numpy(features), torch.tensor([label for _, label in samples])


def main():
    device = torch.device("cuda:0")
    model = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 5)).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    criterion = nn.CrossEntropyLoss()
    loader = DataLoader(Clouds(), 8, collate_fn=collate, num_workers=1, multiprocessing_context="spawn")
    for step, (features, labels) in enumerate(loader):
        loss = criterion(model(features.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % 20 == 0:
            print(step, loss.item())


if __name__ == "__main__":
    main()
