"""Windows of meter readings, from a compressed archive."""

import lightning.pytorch as pl
import numpy as np
from torch.utils.data import DataLoader, Dataset

HOURS = 300_000


class Windows(Dataset):
    def __init__(self, path):
        self.archive = np.load(path)

    def __len__(self):
        return HOURS - 60

    def __getitem__(self, start):
        window = self.archive["load"][start : start + 60]  # planted
        window = (window - window.mean()) / window.std()
        return window[:48], window[48:]


class LoadData(pl.LightningDataModule):
    def prepare_data(self):
        np.savez_compressed("meters.npz", load=np.random.rand(HOURS).astype(np.float32))

    def train_dataloader(self):
        return DataLoader(Windows("meters.npz"), batch_size=16, shuffle=True)
