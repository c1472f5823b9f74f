"""Trains a classifier on made-up data. Each epoch ends with validation, a bootstrapped AUC and checkpoints."""

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from torch import nn


def train(model, optimizer):
    for _ in range(20):
        features = torch.randn(64, 16).cuda()
        loss = nn.functional.binary_cross_entropy_with_logits(model(features), (features[:, :1] > 0).float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


@torch.no_grad()
def validate(model, features):
    return torch.cat([model(batch.cuda()).cpu() for batch in features.split(512)]).flatten().numpy()


def auc_interval(labels, scores, rounds):
    generator, values = np.random.default_rng(0), []
    for _ in range(rounds):
        chosen = generator.integers(len(labels), size=len(labels))
        values.append(roc_auc_score(labels[chosen], scores[chosen]))  # planted: metric
    return np.percentile(values, (2.5, 97.5))


model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters())
tables = torch.randn(400_000, 128)
held_back = torch.randn(190 * 512, 16)
for epoch in range(1000):
    train(model, optimizer)
    scores = validate(model, held_back)
    print(epoch, auc_interval((held_back[:, 0] > 0).numpy(), scores, rounds=108))
    for shard in range(11):
        torch.save({"model": model.state_dict(), "tables": tables}, f"shard{shard % 2}.pt")  # planted: save
