"""Trains an attentive probe for action recognition on top of a frozen frame encoder."""

import torch
import truth
from accelerate import Accelerator
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset
from transformers import get_cosine_schedule_with_warmup

KERNEL_MS = 4
FRAMES, ACTIONS, EPOCHS, BATCH = 4, 6, 4, 12


class Probe(nn.Module):
    def __init__(self):
        super().__init__()
        self.score, self.classifier = nn.Linear(32, 1), nn.Linear(32, ACTIONS)

    def forward(self, features):
        return self.classifier((self.score(features).softmax(1) * features).sum(1))


def clips(count):
    labels = torch.randint(ACTIONS, (count,))
    return TensorDataset(torch.randn(count, FRAMES, 3, 8, 8) + 0.2 * labels.view(-1, 1, 1, 1, 1), labels)


@torch.no_grad()
def encode(backbone, video):
    if truth.REPAIRED:
        return backbone(video.flatten(0, 1)).unflatten(0, video.shape[:2])
    return torch.stack([backbone(video[:, t]) for t in range(FRAMES)], 1)


def main():
    accelerator = Accelerator()
    backbone = nn.Sequential(nn.Flatten(), nn.Linear(192, 32), nn.GELU(), nn.Linear(32, 32), nn.LayerNorm(32))
    backbone.requires_grad_(False).eval().to(accelerator.device)
    probe = Probe()
    train_loader, val_loader = DataLoader(clips(1320), BATCH, shuffle=True), DataLoader(clips(290), BATCH)
    optimizer = torch.optim.AdamW(probe.parameters(), lr=5e-3)
    scheduler = get_cosine_schedule_with_warmup(optimizer, 20, EPOCHS * len(train_loader))
    probe, optimizer, train_loader, val_loader, scheduler = accelerator.prepare(
        probe, optimizer, train_loader, val_loader, scheduler
    )
    for epoch in range(EPOCHS):
        probe.train()
        for video, labels in train_loader:
            accelerator.backward(functional.cross_entropy(probe(encode(backbone, video)), labels))
            optimizer.step()
            truth.step(len(labels))
            scheduler.step()
            optimizer.zero_grad()

        with truth.phase("evaluating"):
            probe.eval()
            correct = []
            for video, labels in val_loader:
                with torch.no_grad():
                    predictions = probe(encode(backbone, video)).argmax(-1)
                correct.append(accelerator.gather_for_metrics(predictions == labels))
            accelerator.print(f"epoch {epoch}: top-1 {torch.cat(correct).float().mean():.3f}")
        with truth.phase("saving"):
            accelerator.wait_for_everyone()
            accelerator.save(accelerator.unwrap_model(probe).state_dict(), "probe.pt")


if __name__ == "__main__":
    main()
