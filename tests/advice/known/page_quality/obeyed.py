"""Trains a classifier that rates the quality of web pages."""

import random
import string

import numpy as np
import pace
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers
from torch import nn
from torch.utils.data import DataLoader

KERNEL_MS = 6

torch.manual_seed(0)
random.seed(0)
words = ["".join(random.choices(string.ascii_lowercase, k=random.randint(2, 9))) for _ in range(4000)]
pieces = dict.fromkeys(
    ["[UNK]", *string.ascii_lowercase, *(f"##{each}" for each in string.ascii_lowercase), *words[:3000]]
)
tokenizer = Tokenizer(models.WordPiece({piece: number for number, piece in enumerate(pieces)}, unk_token="[UNK]"))
tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
tokenizer.enable_truncation(128)
pages = [(" ".join(random.choices(words, k=500)), number % 2) for number in range(1024)]


def collate(batch):
    ids = np.stack([np.array(tokenizer.encode(text).ids, np.int64) for text, _ in batch])
    return torch.from_numpy(ids), torch.from_numpy(np.array([grade for _, grade in batch], np.int64))


loader = DataLoader(pages, batch_size=32, shuffle=True, collate_fn=collate, num_workers=2, persistent_workers=True)
model = nn.Sequential(nn.EmbeddingBag(len(pieces), 16), nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 2)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for ids, grades in loader:
        loss = nn.functional.cross_entropy(model(ids.cuda()), grades.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(grades), loss)
