"""Learns node embeddings from edges and negative samples."""

import random

import torch
from torch import nn
from torch.utils.data import DataLoader

NODES = 20_000


class NegativeSampler:
    def __init__(self, degrees):
        self.weights = [degree**0.75 for degree in degrees]

    def __call__(self, edges):
        rows = []
        for source, target in edges:
            negatives = random.choices(range(NODES), weights=self.weights, k=5)  # planted
            rows.append([source, target, *negatives])
        return torch.tensor(rows)


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(NODES, 4)
        self.mix = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 4))

    def forward(self, rows):
        vectors = self.mix(self.table(rows))
        return -(vectors[:, :1] * vectors[:, 1:]).sum(-1).log_softmax(1)[:, 0].mean()


if __name__ == "__main__":
    edges = [(random.randrange(NODES), random.randrange(NODES)) for _ in range(200_000)]
    sampler = NegativeSampler([random.randint(1, 50) for _ in range(NODES)])
    loader = DataLoader(edges, batch_size=256, collate_fn=sampler, num_workers=1)
    model = Scorer().to(device="cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in range(20):
        for rows in loader:
            optimizer.zero_grad()
            loss = model(rows.to(device="cuda"))
            loss.backward()
            optimizer.step()
        print(epoch, loss.item())
