"""Predicts a property of molecules from the shortest paths between their atoms."""

import lightning
import numpy as np
import torch
from torch import nn

ATOMS = 40


def shortest_paths(bonds):
    distance = np.where(bonds, 1, ATOMS).tolist()
    for k in range(ATOMS):
        for i in range(ATOMS):
            for j in range(ATOMS):  # planted
                if distance[i][k] + distance[k][j] < distance[i][j]:  # planted
                    distance[i][j] = distance[i][k] + distance[k][j]  # planted
    return distance


class Molecules(torch.utils.data.Dataset):
    def __len__(self):
        return 130_000

    def __getitem__(self, index):
        bonds = np.random.default_rng(index).random((ATOMS, ATOMS)) < 0.05
        paths = torch.tensor(shortest_paths(bonds | bonds.T)) / ATOMS
        return {"paths": paths.mean(0), "energy": paths.std()}


class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(ATOMS, 16), nn.SiLU(), nn.Linear(16, 1))

    def training_step(self, batch):
        return nn.functional.mse_loss(self.net(batch["paths"])[:, 0], batch["energy"])

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())

    def train_dataloader(self):
        return torch.utils.data.DataLoader(Molecules(), 32, num_workers=1, multiprocessing_context="spawn")


if __name__ == "__main__":
    lightning.Trainer(max_epochs=5, logger=False, enable_checkpointing=False).fit(Regressor())
