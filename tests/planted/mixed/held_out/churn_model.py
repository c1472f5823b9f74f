"""Trains a churn model on features of made-up events, and counts its errors."""

import numpy as np
import pandas as pd
import torch
from torch import nn

DEVICE = torch.device("cuda:0")
BATCH = 900
rng = np.random.default_rng(0)
events = pd.DataFrame({"user": rng.integers(20_000, size=1_500_000), "amount": rng.random(1_500_000)})


def features_of(users):
    recent = events[events["user"].isin(users)]  # planted: features
    table = recent.groupby("user")["amount"].agg(["mean", "std", "median", "max"])  # planted: features
    return torch.tensor(table.to_numpy(), dtype=torch.float32)


def main():
    model = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2)).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters())
    confusion = [[0, 0], [0, 0]]
    for step in range(100_000):
        features = features_of(rng.choice(20_000, BATCH, replace=False)).to(DEVICE)
        churned = (features[:, 0] > 0.5).long()
        logits = model(features)
        loss = nn.functional.cross_entropy(logits, churned)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(step, loss.item())
        for truth, guess in zip(churned, logits.argmax(1), strict=True):  # planted: count
            confusion[truth.item()][guess.item()] += 1


if __name__ == "__main__":
    main()
