"""Trains a keyword spotter."""

import torch
from data.commands import Commands
from torch import nn


def main():
    torch.multiprocessing.set_start_method("spawn")
    loader = torch.utils.data.DataLoader(Commands(), batch_size=8, num_workers=1, persistent_workers=True)
    model = nn.Sequential(nn.Conv1d(16, 8, 3), nn.ReLU(), nn.Conv1d(8, 8, 3), nn.Flatten(), nn.Linear(96, 12)).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(30):
        correct = 0
        for features, words in loader:
            words = words.cuda(non_blocking=True)
            logits = model(features.cuda(non_blocking=True))
            nn.functional.cross_entropy(logits, words).backward()
            optimizer.step()
            optimizer.zero_grad()
            correct += (logits.argmax(1) == words).sum().item()
        print(epoch, correct / len(loader.dataset))


if __name__ == "__main__":
    main()
