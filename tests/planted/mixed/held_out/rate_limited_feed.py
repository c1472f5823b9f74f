"""Learns online from a made-up feed with a rate limit, and reports on all that it has seen."""

import queue
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from sklearn.metrics import classification_report
from torch import nn

REQUESTS_PER_SECOND = 3.2


def follow_feed(batches):
    for _ in range(100_000):
        time.sleep(1 / REQUESTS_PER_SECOND)  # planted: feed
        batches.put((torch.randn(32, 16), torch.randint(5, (32,))))


def learn(batches):
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 5)).to("cuda")
    optimizer = torch.optim.Adam(model.parameters())
    seen, guessed = np.random.randint(5, size=(2, 100_000))
    while True:
        inputs, labels = batches.get()  # planted: feed
        logits = model(inputs.to("cuda"))
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, labels.to("cuda")).backward()
        optimizer.step()
        seen = np.append(seen[32:], labels.cpu().numpy())
        guessed = np.append(guessed[32:], logits.argmax(1).cpu().numpy())
        print(classification_report(seen, guessed))  # planted: report


batches = queue.Queue(1)
ThreadPoolExecutor(1).submit(follow_feed, batches)
learn(batches)
