"""Trains a kidney segmenter on random patches of CT volumes."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4

torch.manual_seed(0)
rng = np.random.default_rng(0)


def random_patch(case):
    x, y, z = rng.integers(0, 150, 3)
    box = np.s_[x : x + 6, y : y + 6, z : z + 6]
    return case["image"][box].flatten(), case["label"][box].astype(np.float32).flatten()


class Cases(Dataset):
    def __init__(self, transform):
        images = [rng.random((192, 192, 256), dtype=np.float32) for _ in range(4)]
        self.cases = [{"image": image, "label": image > 0.7, "spacing": [1.0, 1.0, 2.5]} for image in images]
        self.transform = transform

    def __len__(self):
        return 400

    def __getitem__(self, index):
        case = self.cases[index % len(self.cases)]
        return self.transform(case)


loader = DataLoader(Cases(random_patch), batch_size=4, shuffle=True)
model = nn.Sequential(nn.Linear(216, 32), nn.ReLU(), nn.Linear(32, 216)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for image, label in loader:
        loss = nn.functional.binary_cross_entropy_with_logits(model(image.cuda()), label.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(label), loss)
