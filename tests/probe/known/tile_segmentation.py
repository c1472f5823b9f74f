"""Segmentation of satellite tiles, with one worker to decode them all."""

import time

import torch
import truth
from torch import nn
from torch.utils.data import DataLoader, Dataset, random_split

KERNEL_MS = 5
WORKERS, EPOCHS = (4, 9) if truth.REPAIRED else (1, 4)


class Tiles(Dataset):
    def __len__(self):
        return 384

    def __getitem__(self, index):
        time.sleep(0.02)  # Decoding a GeoTIFF.
        image = torch.rand(4, 8, 8)
        return {"image": image, "mask": (image[:1] > 0.5).float(), "name": f"tile_{index}"}


train_set, val_set = random_split(Tiles(), [320, 64])
train_loader = DataLoader(train_set, batch_size=8, shuffle=True, num_workers=WORKERS)
val_loader = DataLoader(val_set, batch_size=8, num_workers=WORKERS)
body = [layer for _ in range(4) for layer in (nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU())]
net = nn.Sequential(*body, nn.Conv2d(4, 1, 1))
optimizer = torch.optim.RMSprop(net.parameters(), lr=1e-3)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max")
for epoch in range(EPOCHS):
    net.train()
    total = 0
    for batch in train_loader:
        optimizer.zero_grad()
        loss = nn.functional.binary_cross_entropy_with_logits(net(batch["image"]), batch["mask"])
        loss.backward()
        optimizer.step()
        truth.step(len(batch["name"]))
        total += loss.item()
    with truth.phase("evaluating"), torch.inference_mode():
        net.eval()
        dice = 0
        for batch in val_loader:
            found = net(batch["image"]) > 0
            dice += (2 * (found * batch["mask"]).sum() / (found.sum() + batch["mask"].sum())).item()
    scheduler.step(dice)
    with truth.phase("saving"):
        torch.save(net.state_dict(), f"epoch{epoch}.pth")
    print(epoch, total, dice / len(val_loader))
