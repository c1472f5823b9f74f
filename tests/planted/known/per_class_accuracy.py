"""Trains a tagger, and keeps the accuracy of each tag."""

from collections import Counter

import torch
import torch.nn.functional as functional
from torch import nn

TAGS = 12


class Accuracy:
    def __init__(self):
        self.pairs = Counter()

    def update(self, predicted, labels):
        for index in range(len(labels)):
            self.pairs[labels[index].item(), predicted[index].item()] += 1  # planted

    def of(self, tag):
        return self.pairs[tag, tag] / max(sum(self.pairs[tag, other] for other in range(TAGS)), 1)


def main():
    model = nn.Sequential(nn.Embedding(500, 16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 32), nn.Linear(32, TAGS))
    model.cuda()
    optimizer = torch.optim.Adam(model.parameters())
    accuracy, running = Accuracy(), 0.0
    for step in range(100_000):
        tokens = torch.randint(500, (640,)).cuda()
        labels = tokens % TAGS
        logits = model(tokens)
        loss = functional.cross_entropy(logits, labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        running = 0.9 * running + 0.1 * loss.item()
        accuracy.update(logits.argmax(-1), labels)
        if step % 50 == 0:
            print(step, running, accuracy.of(0))


if __name__ == "__main__":
    main()
