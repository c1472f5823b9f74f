"""Scores a model on multiple-choice questions and keeps a transcript."""

import time
import warnings
from collections import deque
from contextlib import contextmanager

import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 8
transcript, open_sections = deque(maxlen=4096), []

if not (FILE := pace.DATA / "questions.npy").exists():
    np.save(FILE, np.random.default_rng(0).integers(1, 500, (4096, 24)))


@contextmanager
def section(name):
    open_sections.append(name)
    start = time.monotonic()
    yield
    if open_sections.pop() != name:
        warnings.warn(f"{name} ended out of turn", stacklevel=1)
    transcript.append((name, time.monotonic() - start))


def prompt(question):
    with section("prompt"):
        return np.concatenate([[0], question])


def grade(question, answer):
    with section("grade"):
        return float(answer == question.sum() % 4)


torch.manual_seed(0)
questions = np.load(FILE)
model = (
    nn.Sequential(
        nn.EmbeddingBag(500, 32), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4)
    )
    .cuda()
    .eval()
)
while True:
    for batch in np.split(questions, 64):
        prompts = torch.from_numpy(np.stack([prompt(question) for question in batch]))
        with section("answer"), torch.no_grad():
            answers = model(prompts.cuda()).argmax(1).cpu().tolist()
        marks = [grade(question, answer) for question, answer in zip(batch, answers, strict=True)]
        pace.step(len(batch), 1 - torch.tensor(marks).mean())
