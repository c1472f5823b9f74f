"""Trains a recommender on made-up clicks, with mined negatives, a tracker and a ranking metric."""

import os

import numpy as np
import requests
import torch
from sklearn.metrics import ndcg_score
from torch import nn

ITEMS = 300_000
rng = np.random.default_rng(0)
catalogue = np.arange(ITEMS)


class Runner:
    def __init__(self):
        self.items = nn.Embedding(1000, 16).cuda()
        self.tower = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 16), nn.Linear(16, 1)).cuda()
        self.optimizer = torch.optim.Adagrad([*self.items.parameters(), *self.tower.parameters()])
        self.relevance, self.scores = rng.integers(3, size=(1000, 2000)), rng.random((1000, 2000))

    def negatives(self, clicked):
        return [rng.choice(np.setdiff1d(catalogue, row, assume_unique=True)) for row in clicked]  # planted: negatives

    def step(self):
        clicked = rng.integers(ITEMS, size=(32, 20))
        pairs = torch.tensor(np.stack([clicked[:, 0], self.negatives(clicked)]) % 1000).cuda()
        positive, negative = self.tower(self.items(pairs))
        loss = -nn.functional.logsigmoid(positive - negative).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def evaluate(self):
        return {k: ndcg_score(self.relevance, self.scores, k=k) for k in (1, 5, 10, 20, 50)}  # planted: ndcg

    def report(self, **metrics):
        requests.post(os.environ["TRACKER_URL"], json=metrics, timeout=10)  # planted: tracker


runner = Runner()
for epoch in range(100):
    for _ in range(26):
        runner.report(loss=runner.step())
    print(epoch, runner.evaluate())
