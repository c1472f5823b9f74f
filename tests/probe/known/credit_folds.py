"""Three-fold cross-validation of a credit model, with a fresh network for each fold and AUC after each epoch."""

import numpy as np
import pandas as pd
import torch
import truth
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from torch import nn

KERNEL_MS = 8
table = pd.DataFrame(np.random.randn(1500, 12).astype("float32"))
x, y = torch.tensor(table.to_numpy()), torch.tensor((table[0] + table[1] > 0).to_numpy()).float()
history = []
for fold, (train, valid) in enumerate(StratifiedKFold(3).split(x.numpy(), y.numpy())):
    model = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Dropout(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 1))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    best = 0
    for epoch in range(4):
        model.train()
        running = 0
        for rows in torch.tensor(np.random.permutation(train)).split(32):
            loss = nn.functional.binary_cross_entropy_with_logits(model(x[rows])[:, 0], y[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            truth.step(len(rows))
            running += loss.item()
        with truth.phase("evaluating"):
            model.eval()
            scores = [model(part).detach().cpu().numpy() for part in x[valid].split(32)]
            auc = roc_auc_score(y[valid].numpy(), np.concatenate(scores)[:, 0])
        history.append({"fold": fold, "epoch": epoch, "loss": running, "auc": auc})
        if auc > best:
            best = auc
            with truth.phase("saving"):
                torch.save(model.state_dict(), f"fold{fold}.pt")
pd.DataFrame(history).to_csv("history.csv")
