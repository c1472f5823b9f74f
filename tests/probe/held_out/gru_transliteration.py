"""A GRU encoder-decoder with attention for transliterating words."""

import math
import os
import shutil
import time

import torch
import truth
from torch import nn
from tqdm import tqdm

KERNEL_MS = 7
VOCAB, BOS, LENGTH, BATCH = 40, 1, 8, 24
EPOCHS = 4
SAVE_EVERY = 200 if truth.REPAIRED else 30


class Seq2Seq(nn.Module):
    def __init__(self, hidden=24):
        super().__init__()
        self.embed = nn.Embedding(VOCAB, hidden)
        self.encoder, self.decoder = (nn.GRU(hidden, hidden, batch_first=True) for _ in range(2))
        self.combine, self.out = nn.Linear(2 * hidden, hidden), nn.Linear(hidden, VOCAB)

    def encode(self, source):
        return self.encoder(self.embed(source))

    def decode(self, tokens, memory, state):
        h, state = self.decoder(self.embed(tokens), state)
        context = (h @ memory.transpose(1, 2)).softmax(-1) @ memory
        return self.out(self.combine(torch.cat([h, context], -1)).tanh()), state

    def forward(self, source, target):
        return self.decode(nn.functional.pad(target[:, :-1], (1, 0), value=BOS), *self.encode(source))[0]

    def greedy(self, source):
        memory, state = self.encode(source)
        tokens = [torch.full((len(source), 1), BOS)]
        for _ in range(LENGTH):
            logits, state = self.decode(tokens[-1], memory, state)
            tokens.append(logits.argmax(-1))
        return torch.cat(tokens[1:], 1)


def batches(words):
    for source in words.split(BATCH):
        yield source, alphabet[source]


def save_checkpoint(step):
    torch.save({"step": step, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, "last.tmp")
    os.replace("last.tmp", "last.pt")
    shutil.copy("last.pt", f"backup/step_{step}.pt")
    time.sleep(0.6)  # the network drive is slow to flush


os.makedirs("backup", exist_ok=True)
alphabet = torch.randint(2, VOCAB, (VOCAB,))
train_words, dev_words = torch.randint(2, VOCAB, (2400, LENGTH)), torch.randint(2, VOCAB, (96, LENGTH))
model, criterion = Seq2Seq(), nn.CrossEntropyLoss(label_smoothing=0.1)
optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
step = 0
for epoch in range(EPOCHS):
    model.train()
    bar = tqdm(batches(train_words[torch.randperm(len(train_words))]), desc=f"epoch {epoch}")
    for source, target in bar:
        loss = criterion(model(source, target).transpose(1, 2), target)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        truth.step(len(source))
        model.zero_grad()
        step += 1
        bar.set_postfix(ppl=math.exp(loss.item()), refresh=False)
        if step % SAVE_EVERY == 0:
            with truth.phase("saving"):
                save_checkpoint(step)
    with truth.phase("evaluating"), torch.no_grad():
        model.eval()
        errors = sum((model.greedy(source) != target).sum().item() for source, target in batches(dev_words))
        print(f"epoch {epoch}: CER {errors / dev_words.numel():.3f}")
