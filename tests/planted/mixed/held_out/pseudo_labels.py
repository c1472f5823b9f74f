"""Clusters made-up features before each epoch, and trains on the clusters."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import nn

rng = np.random.default_rng(1)
features = rng.normal(size=(40_000, 64)).astype(np.float32)


def assign_clusters():
    return KMeans(100, n_init=4, max_iter=40, tol=0, init="random").fit_predict(features)  # planted: cluster


def noisy_batch(labels):
    noisy = features + rng.normal(0, 0.1, features.shape)  # planted: noise
    chosen = rng.integers(len(features), size=128)
    return torch.from_numpy(noisy[chosen]).float(), torch.from_numpy(labels[chosen]).long()


model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 100)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
labels = rng.integers(100, size=len(features))
for epoch in range(200):
    for _ in range(36):
        inputs, targets = noisy_batch(labels)
        loss = nn.functional.cross_entropy(model(inputs.cuda()), targets.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(epoch, loss.item())
    labels = assign_clusters()
