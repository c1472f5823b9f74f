"""Learns which narrator is speaking in an audiobook."""

import numpy as np
import pace
import soundfile
import torch
import torchaudio
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 3
RATE, SECONDS, NARRATORS = 16000, 30, 12
FILES = [pace.DATA / f"narrator{number}.flac" for number in range(NARRATORS)]

if not FILES[-1].exists():
    rng = np.random.default_rng(0)
    clock = np.arange(RATE * SECONDS) / RATE
    for number, file in enumerate(FILES):
        soundfile.write(file, 0.3 * np.sin(clock * (700 + 90 * number)) + rng.normal(0, 0.03, len(clock)), RATE)


class Utterances(Dataset):
    def __len__(self):
        return NARRATORS * SECONDS

    def __getitem__(self, index):
        narrator, second = divmod(index, SECONDS)
        wave, _ = torchaudio.load(FILES[narrator], frame_offset=second * RATE, num_frames=RATE)
        return wave, narrator


torch.manual_seed(0)
loader = DataLoader(Utterances(), batch_size=6, shuffle=True, num_workers=2, persistent_workers=True)
model = nn.Sequential(
    nn.Conv1d(1, 8, 160, 160), nn.ReLU(), nn.Conv1d(8, 8, 10, 10), nn.ReLU(), nn.Flatten(), nn.Linear(80, NARRATORS)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
while True:
    for waves, narrators in loader:
        loss = nn.functional.cross_entropy(model(waves.cuda()), narrators.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(waves), loss)
