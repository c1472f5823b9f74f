"""Trains a model that tracks a conveyor belt's position in camera footage."""

import cv2
import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 4

torch.manual_seed(0)
if not (FILE := pace.DATA / "belt.mp4").exists():
    belt = cv2.resize(np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8), (480, 360))
    writer = cv2.VideoWriter(str(FILE), cv2.VideoWriter_fourcc(*"mp4v"), 30, (480, 360))
    for number in range(900):
        writer.write(np.roll(belt, number * 2, 1))
    writer.release()


def footage(stride=3):
    while True:
        video = cv2.VideoCapture(str(FILE))
        for number in range(0, 900 - stride, stride):
            _, frame = video.read()
            yield frame[::45, ::60].ravel() / np.float32(255), number % 240 / 240
            for _ in range(stride - 1):
                video.read()
        video.release()


model = nn.Sequential(nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
frames = footage()
while True:
    pictures, places = zip(*(next(frames) for _ in range(12)), strict=True)
    loss = nn.functional.mse_loss(model(torch.from_numpy(np.stack(pictures)).cuda())[:, 0], torch.tensor(places).cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    pace.step(12, loss)
