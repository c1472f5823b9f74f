"""Names the sport in a clip from the features of its frames."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 3
CLIPS, FRAMES, WIDTH, SPORTS = 128, 20, 512, 8
FILES = [pace.DATA / f"clip{number}.txt" for number in range(CLIPS)]

if not FILES[-1].exists():
    rng = np.random.default_rng(0)
    for file in FILES:
        np.savetxt(file, rng.random((FRAMES, WIDTH), dtype=np.float32))


class Clips(Dataset):
    def __len__(self):
        return CLIPS

    def __getitem__(self, index):
        return np.loadtxt(FILES[index], dtype=np.float32), index % SPORTS


torch.manual_seed(0)
loader = DataLoader(Clips(), batch_size=16, shuffle=True)
model = nn.Sequential(
    nn.Linear(WIDTH, 8), nn.ReLU(), nn.Flatten(), nn.Linear(8 * FRAMES, 32), nn.ReLU(), nn.Linear(32, SPORTS)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
while True:
    for clips, sports in loader:
        loss = nn.functional.cross_entropy(model(clips.cuda()), sports.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(clips), loss)
