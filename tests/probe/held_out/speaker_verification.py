"""X-vector speaker embeddings with an additive margin softmax, scored by equal error rate."""

import logging

import torch
import truth
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

KERNEL_MS = 5
SPEAKERS, MELS, EPOCHS = 20, 16, 5
logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
log = logging.getLogger("train")


def utterances(count):
    voices, speakers = torch.randn(SPEAKERS, MELS, 1), torch.randint(SPEAKERS, (count,))
    return TensorDataset(voices[speakers] + 2 * torch.randn(count, MELS, 30), speakers)


class XVector(nn.Module):
    def __init__(self):
        super().__init__()
        self.tdnn = nn.Sequential(nn.Conv1d(MELS, 16, 3, dilation=2), nn.ReLU(), nn.BatchNorm1d(16))
        self.segment = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 16))

    def forward(self, fbank):
        frames = self.tdnn(fbank)
        return functional.normalize(self.segment(torch.cat([frames.mean(-1), frames.std(-1)], 1)))


class AMSoftmax(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(16, SPEAKERS))

    def forward(self, embeddings, speakers):
        cosine = embeddings @ functional.normalize(self.weight, dim=0)
        return functional.cross_entropy(30 * (cosine - 0.2 * functional.one_hot(speakers, SPEAKERS)), speakers)


@torch.inference_mode()
def equal_error_rate(model, dataset):
    model.eval()
    fbanks, speakers = dataset.tensors
    # Test utterances are embedded whole, one at a time.
    embeddings = torch.cat([model(fbank[None]) for fbank in fbanks])
    a, b = torch.triu_indices(len(dataset), len(dataset), 1)
    same = (speakers[a] == speakers[b])[(embeddings[a] * embeddings[b]).sum(1).argsort()]
    miss, false_alarm = same.cumsum(0) / same.sum(), 1 - (~same).cumsum(0) / (~same).sum()
    return miss[(miss - false_alarm).abs().argmin()].item()


loader, trials = DataLoader(utterances(3600), 32, shuffle=True, drop_last=True), utterances(40)
model, criterion = XVector(), AMSoftmax()
optimizer = torch.optim.SGD([{"params": model.parameters()}, {"params": criterion.parameters()}], 0.05, momentum=0.9)
scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, epochs=EPOCHS, steps_per_epoch=len(loader))
for epoch in range(1, EPOCHS + 1):
    model.train()
    for index, (fbank, speakers) in enumerate(loader):
        start = torch.randint(MELS - 2, ()).item()
        fbank[:, start : start + 2] = 0  # SpecAugment
        optimizer.zero_grad(set_to_none=True)
        loss = criterion(model(fbank), speakers)
        loss.backward()
        optimizer.step()
        truth.step(len(fbank))
        scheduler.step()
        if index % 40 == 0:
            log.info("epoch %d batch %d loss %.3f", epoch, index, loss.item())
    with truth.phase("saving"):
        torch.save({"model": model.state_dict(), "loss": criterion.state_dict()}, f"model_{epoch:04d}.pt")
    with truth.phase("evaluating"):
        log.info("epoch %d EER %.2f%%", epoch, 100 * equal_error_rate(model, trials))
