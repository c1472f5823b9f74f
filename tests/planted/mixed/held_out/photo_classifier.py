"""Trains a classifier on made-up photos, and plots its filters after each epoch."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Photos(Dataset):
    def __init__(self, root):
        self.files = sorted(Path(root).glob("*.jpg")) * 80

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        image = Image.open(self.files[index]).convert("RGB").resize((16, 16), Image.BICUBIC)  # planted: decode
        return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255, index % 10


def plot_filters(weights, epoch):
    for page in range(5):  # planted: plot
        figure = Figure(figsize=(10, 10))
        for axis, weight in zip(figure.subplots(4, 4).flat, weights, strict=True):
            axis.imshow(weight[page % 3])
        figure.savefig(f"filters-{epoch}-{page}.png")


for number in range(4):
    Image.fromarray(np.random.randint(256, size=(600, 800, 3), dtype=np.uint8)).save(f"{number}.jpg")
net = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 4, 3), nn.Flatten(), nn.Linear(576, 10)).cuda()
optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
for epoch in range(90):
    running = 0.0
    for images, labels in DataLoader(Photos("."), batch_size=8, shuffle=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(images.cuda()), labels.cuda())
        loss.backward()
        optimizer.step()
        running += loss.item()
    print(epoch, running)
    plot_filters(net[0].weight.detach().cpu().numpy(), epoch)
