"""Tags the words of contract clauses."""

import json
import random

import pace
import torch
from tokenizers import Tokenizer, models
from torch import nn
from torch.utils.data import DataLoader

KERNEL_MS = 3
LENGTH, TAGS = 48, 9
VOCABULARY, CLAUSES = pace.DATA / "wordpiece.json", pace.DATA / "clauses.json"

if not CLAUSES.exists():
    rng = random.Random(0)
    stems = sorted({"".join(rng.choices("abcdefghiklmnoprstu", k=6)) for _ in range(8000)})
    pieces = ["[PAD]", "[UNK]", "##s", "##ed", *stems]
    Tokenizer(models.WordPiece({piece: at for at, piece in enumerate(pieces)}, unk_token="[UNK]")).save(str(VOCABULARY))
    texts = [[stem + rng.choice(["", "s", "ed"]) for stem in rng.choices(stems, k=24)] for _ in range(2048)]
    CLAUSES.write_text(json.dumps([[words, rng.choices(range(TAGS), k=24)] for words in texts]))


tokenizer = Tokenizer.from_file(str(VOCABULARY))


def align(words, tags):
    encoding = tokenizer.encode(words, is_pretokenized=True)
    spare = LENGTH - len(encoding.ids)
    return encoding.ids + [0] * spare, [tags[word] for word in encoding.word_ids] + [-100] * spare


def collate(batch):
    ids, tags = zip(*(align(words, tags) for words, tags in batch), strict=True)
    return torch.tensor(ids), torch.tensor(tags)


torch.manual_seed(0)
loader = DataLoader(json.loads(CLAUSES.read_text()), batch_size=16, shuffle=True, collate_fn=collate)
model = nn.Sequential(
    nn.Embedding(8004, 16), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, TAGS)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
while True:
    for ids, tags in loader:
        loss = nn.functional.cross_entropy(model(ids.cuda()).flatten(0, 1), tags.cuda().flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(ids), loss)
