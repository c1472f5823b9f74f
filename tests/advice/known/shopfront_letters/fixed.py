"""Trains a character-region detector on photos of shop fronts."""

import cv2
import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4

torch.manual_seed(0)
rng = np.random.default_rng(0)
COUNT, SIDE = 96, 320
photos = rng.random((COUNT, 16, 16), dtype=np.float32)
SQUARE = np.float32([[0, 0], [31, 0], [31, 31], [0, 31]])
boxes = (rng.uniform(0, 220, (COUNT, 60, 1, 2)) + SQUARE * 0.7 + rng.uniform(0, 4, (COUNT, 60, 4, 2))).astype("f4")
BELL = (cv2.getGaussianKernel(32, 7) @ cv2.getGaussianKernel(32, 7).T * 300).astype("f4")


def region_scores(characters):
    scores = np.zeros((SIDE, SIDE), np.float32)
    for corners in characters:
        scores = np.maximum(
            scores, cv2.warpPerspective(BELL, cv2.getPerspectiveTransform(SQUARE, corners), (SIDE, SIDE))
        )
    return cv2.resize(scores, (16, 16), interpolation=cv2.INTER_AREA)


if not (FOLDER := pace.DATA / "shopfront_regions").exists():
    FOLDER.mkdir()
    for number in range(COUNT):
        np.save(FOLDER / f"{number}.npy", region_scores(boxes[number]))


class Fronts(Dataset):
    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        scores = np.load(FOLDER / f"{index}.npy")
        return photos[index].ravel(), scores.ravel()


loader = DataLoader(Fronts(), batch_size=8, shuffle=True)
model = nn.Sequential(nn.Linear(256, 32), nn.ReLU(), nn.Linear(32, 256)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for photo, scores in loader:
        loss = nn.functional.mse_loss(model(photo.cuda()), scores.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(photo), loss)
