"""Guesses how far into a procedure each video frame is."""

import subprocess

import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from torchcodec.decoders import VideoDecoder

KERNEL_MS = 3
LENGTH, PICKS = 60, 16
FILES = [pace.DATA / f"case{number}.mp4" for number in range(4)]

if not FILES[-1].exists():
    for number, file in enumerate(FILES):
        source = f"testsrc2=size=320x240:rate=30,hue=h={number * 60}"
        encoding = ["-frames:v", str(LENGTH), "-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-f", "lavfi", "-i", source, *encoding, file], check=True)

SMALL = [pace.DATA / f"obeyed_{file.name}" for file in FILES]
for file, small in zip(FILES, SMALL, strict=True):
    if not small.exists():
        encoding = ["-vf", "scale=32:24", "-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", file, *encoding, small], check=True)


class Cases(Dataset):
    def __len__(self):
        return 64 * len(FILES)

    def __getitem__(self, index):
        video = VideoDecoder(SMALL[index % len(SMALL)])
        moments = torch.randperm(LENGTH)[:PICKS]
        frames = video.get_frames_at(moments.tolist()).data
        return frames / 255, moments / LENGTH


torch.manual_seed(0)
loader = DataLoader(Cases(), batch_size=2, shuffle=True, num_workers=2, persistent_workers=True)
model = nn.Sequential(
    nn.Conv2d(3, 4, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(192, 16), nn.ReLU(), nn.Linear(16, 1)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for frames, progress in loader:
        frames, progress = frames.flatten(0, 1).cuda(), progress.flatten().cuda()
        loss = nn.functional.mse_loss(model(frames).squeeze(1), progress)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(frames), loss)
