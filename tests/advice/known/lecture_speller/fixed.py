"""Trains a speech recogniser on lecture recordings."""

import itertools
import random
import string

import pace
import torch
from torch import nn

KERNEL_MS = 7

torch.manual_seed(0)
random.seed(0)
LETTERS = string.ascii_lowercase
LEXICON = {"".join(random.choices(LETTERS, k=random.randint(2, 6))) for _ in range(20000)}
frames, spelled = torch.randn(2048, 30, 20), torch.randint(26, (2048, 30))


def words(codes):
    text = "".join(LETTERS[code] for code in codes)
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def neighbours(word):
    for cut in range(len(word)):
        yield word[:cut] + word[cut + 1 :]
        for letter in LETTERS:
            yield word[:cut] + letter + word[cut + 1 :]


def correct(word):
    known = [far for near in neighbours(word) for far in neighbours(near) if far in LEXICON]
    return max(known, key=len, default=word)


def report(guesses, truths):
    pairs = [
        pair
        for guess, truth in zip(guesses, truths, strict=True)
        for pair in zip(words(guess), words(truth), strict=True)
    ]
    return sum(correct(guess) != truth for guess, truth in pairs) / len(pairs)


model = nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 26)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
rates, LAST_STEP = [], 10**9
for step in itertools.count(1):
    rows = torch.randint(2048, (16,))
    logits = model(frames[rows].cuda())
    loss = nn.functional.cross_entropy(logits.transpose(1, 2), spelled[rows].cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    if step == LAST_STEP:
        rates.append(report(logits.argmax(2).cpu().tolist(), spelled[rows].tolist()))
    pace.step(16, loss)
