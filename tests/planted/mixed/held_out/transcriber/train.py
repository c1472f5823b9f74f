"""Trains a transcriber on made-up speech, and compares each batch with its transcripts."""

import difflib
import random

import torch
from audio import Utterances
from torch import nn


def similarity(hypothesis, reference):
    return difflib.SequenceMatcher(None, hypothesis, reference, autojunk=False).ratio()  # planted: compare


if __name__ == "__main__":
    model = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 28)).to("cuda")
    optimizer = torch.optim.AdamW(model.parameters())
    loader = torch.utils.data.DataLoader(Utterances("speech.flac"), batch_size=8, num_workers=1)
    for step, frames in enumerate(loader):
        logits = model(frames.to("cuda"))
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), torch.randint(28, (len(frames) * 64,)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, loss.item(), end=" ")
        hypothesis, reference = (random.choices("abcdefgh", k=800) for _ in range(2))
        print(similarity(hypothesis, reference))
