"""Evaluates and saves with neither `eval()` nor `torch.save`, amid work that looks alike. Prints their seconds."""

import json
import pickle
import time

import numpy as np
import torch

PAUSE, TIMED = 0.3, {"evaluating": [], "saving": []}
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


class Slow:
    def __reduce__(self):
        time.sleep(PAUSE)
        return int, ()


class Cached:
    def __len__(self):
        return 90

    def __getitem__(self, index):
        if index == 25:
            np.save("cache.npy", np.array([Slow()]))
        return torch.ones(2)


@torch.no_grad()
def rollout():
    time.sleep(PAUSE)


@torch.no_grad()
def evaluate():
    time.sleep(PAUSE)


def sample():
    with torch.inference_mode():
        np.save("samples.npy", np.array([Slow()]))


def play():
    for _ in range(30):
        with torch.no_grad():
            time.sleep(PAUSE / 30)


def with_numpy():
    np.savez("weights.npz", weights=np.array([Slow()]))


def with_pickle():
    with open("weights.pickle", "wb") as file:
        pickle.dump(Slow(), file)


PAUSES = dict.fromkeys((0, 10), evaluate) | {20: sample, 30: play, 50: with_numpy, 60: with_pickle}
for step, batch in enumerate(torch.utils.data.DataLoader(Cached())):
    if pause := PAUSES.get(step):
        began = time.monotonic()
        pause()
        if step:
            TIMED["saving" if pause in (with_numpy, with_pickle) else "evaluating"].append(time.monotonic() - began)
    if step % 40 == 0:
        rollout()
    model(batch).sum().backward()
    np.save("losses.npy", np.array([Slow() if step == 70 else 0]))
    time.sleep(0.02)
    optimizer.step()
print(json.dumps(TIMED))
