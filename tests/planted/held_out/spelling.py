"""Trains a spelling corrector, and follows its character error rate."""

import torch
from torch import nn


def edit_distance(left, right):
    row = list(range(len(right) + 1))
    for i, a in enumerate(left, 1):
        previous, row = row, [i]
        for j, b in enumerate(right, 1):  # planted
            cost = previous[j - 1] + (a != b)  # planted
            row.append(min(cost, previous[j] + 1, row[-1] + 1))  # planted
    return row[-1]


def error_rate(logits, targets):
    hypotheses, references = logits.argmax(-1).tolist(), targets.tolist()
    return sum(map(edit_distance, hypotheses, references)) / targets.numel()


model = nn.Sequential(nn.Embedding(30, 16), nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 30)).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)
for step in range(200_000):
    text = torch.randint(30, (8, 160)).cuda()
    logits = model(text.roll(1, 1))
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), text.flatten())
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    print(f"{step}: {error_rate(logits, text):.3f}")
