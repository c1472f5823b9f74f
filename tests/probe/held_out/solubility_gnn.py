"""Predicts aqueous solubility from molecular graphs."""

import time

import torch
import truth
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4.5
EPOCHS, BATCH_SIZE = 6, 16


class Molecules(Dataset):
    def __init__(self, count):
        self.sizes = torch.randint(5, 15, (count,)).tolist()

    def __len__(self):
        return len(self.sizes)

    def __getitem__(self, index):
        time.sleep(0.002)  # lookup in the compound database
        size = self.sizes[index]
        atoms = torch.randint(10, (size,), generator=torch.Generator().manual_seed(index))
        bonds = torch.stack([torch.arange(size - 1), torch.arange(1, size)])
        return atoms, torch.cat([bonds, bonds.flip(0)], 1), atoms.float().mean() - 0.3 * size


def collate(graphs):
    atoms, bonds, targets = zip(*graphs, strict=True)
    sizes = torch.tensor([len(a) for a in atoms])
    edges = torch.cat([b + offset for b, offset in zip(bonds, sizes.cumsum(0) - sizes, strict=True)], 1)
    return torch.cat(atoms), edges, torch.repeat_interleave(sizes), torch.stack(targets)


class GIN(nn.Module):
    def __init__(self, width=24):
        super().__init__()
        self.embed = nn.Embedding(10, width)
        self.layers = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.head = nn.Linear(width, 1)

    def forward(self, atoms, edges, graph):
        h = self.embed(atoms)
        for layer in self.layers:
            h = functional.relu(layer(h.index_add(0, edges[1], h[edges[0]])))
        return self.head(h.new_zeros(int(graph[-1]) + 1, h.shape[1]).index_add(0, graph, h)).squeeze(-1)


def run_epoch(model, loader, optimizer=None):
    training, total = optimizer is not None, 0.0
    model.train(training)
    for *inputs, target in loader:
        with torch.set_grad_enabled(training):
            loss = functional.l1_loss(model(*inputs), target)
        if training:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            truth.step(len(target))
        total += loss.item() * len(target)
    return total / len(loader.dataset)


def main():
    options = {"batch_size": BATCH_SIZE, "collate_fn": collate, "num_workers": 2 if truth.REPAIRED else 0}
    train_loader = DataLoader(Molecules(780), shuffle=True, **options)
    val_loader, test_loader = DataLoader(Molecules(150), **options), DataLoader(Molecules(150), **options)
    model = GIN()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.7, patience=2)
    best = float("inf")
    for epoch in range(1, EPOCHS + 1):
        train_mae = run_epoch(model, train_loader, optimizer)
        with truth.phase("evaluating"):
            val_mae = run_epoch(model, val_loader)
        scheduler.step(val_mae)
        print(f"Epoch {epoch:03d}, train MAE {train_mae:.3f}, val MAE {val_mae:.3f}")
        if val_mae < best:
            best = val_mae
            with truth.phase("saving"):
                torch.save(model.state_dict(), "best.pt")
    model.load_state_dict(torch.load("best.pt"))
    with truth.phase("evaluating"):
        print(f"Test MAE {run_epoch(model, test_loader):.3f}")


if __name__ == "__main__":
    main()
