"""A text classifier on CUDA, with one costly habit at a time. It takes the arguments of jobs.py."""

import importlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KIND, OPTIONS, LOG = sys.argv[1], json.loads(sys.argv[2]), os.open(sys.argv[3], os.O_WRONLY | os.O_APPEND)
DATA, REHEARSAL, HABIT = Path(os.environ["LAB_DATA"]), bool(os.environ.get("LAB_REHEARSAL")), OPTIONS.get("habit")
DEVICE, WIDTH, LAYERS, BATCH, LENGTH = ("cpu", 24, 1, 8, 16) if REHEARSAL else ("cuda", 768, 12, 128, 256)
WORDS, CLASSES, ROWS = 30_000, 50, 40_000


def stepped():
    os.write(LOG, b"%.4f\n" % time.monotonic())


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        layer = nn.TransformerEncoderLayer(WIDTH, 12, 4 * WIDTH, batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, LAYERS, enable_nested_tensor=False)
        self.tags = nn.Linear(WIDTH, CLASSES)

    def forward(self, tokens):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=not REHEARSAL):
            return self.tags(self.encoder(self.words(tokens))).float()


class Texts(Dataset):
    def __init__(self):
        self.tokens = np.random.default_rng(0).integers(WORDS, size=(ROWS, LENGTH))
        if HABIT == "frame":
            names = {"name": [f"text-{row}" for row in range(ROWS)], "row": range(ROWS)}
            self.frame = importlib.import_module("pandas").DataFrame(names)

    def __len__(self):
        return ROWS

    def __getitem__(self, index):
        if HABIT == "frame":
            index = self.frame[self.frame["name"] == f"text-{index}"]["row"].iloc[0]
        return torch.from_numpy(self.tokens[index])


def count_right(logits, tags):
    right = 0
    for guesses, truth in zip(logits.argmax(-1), tags, strict=True):
        for place in range(16):
            right += (guesses[place] == truth[place]).item()
    return right


def report_scores(logits, tags):
    from sklearn.metrics import roc_auc_score

    chances = logits.detach().softmax(-1).flatten(0, 1).cpu().numpy()
    return roc_auc_score(tags.flatten().cpu().numpy(), chances, multi_class="ovr", labels=range(CLASSES))


def log_weights(writer, model, step):
    for name, weights in model.encoder.layers[0].self_attn.named_parameters():
        writer.add_histogram(name, weights, step)


def plot_losses(losses):
    from matplotlib import pyplot

    pyplot.plot(torch.stack(losses).tolist())
    pyplot.savefig(DATA / "losses.png")
    pyplot.close()


def keep_the_best(model):
    return {name: weights.cpu().clone() for name, weights in model.state_dict().items()}


def check_memory():
    command = ["true"] if REHEARSAL else ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader"]
    return subprocess.run(command, capture_output=True, check=True).stdout


def make_mask(tokens):
    return torch.tensor([[[word > 0] * 16 for word in text] for text in tokens.tolist()], device=DEVICE)


def evaluate(model, batches):
    model.eval()
    with torch.no_grad():
        loss = sum(model(tokens.to(DEVICE)).mean() for tokens in batches).item()
    model.train()
    return loss


def first_batches(loader):
    while True:
        yield next(iter(loader))


def epochs(loader):
    while True:
        yield from loader


def after_the_step(model, logits, tags, tokens, losses, writer, held_out):
    if HABIT == "items":
        count_right(logits, tags)
    if HABIT == "metric":
        report_scores(logits, tags)
    if HABIT == "histograms":
        log_weights(writer, model, len(losses))
    if HABIT == "plot":
        plot_losses(losses)
    if HABIT == "copy":
        keep_the_best(model)
    if HABIT == "program":
        check_memory()
    if HABIT == "lists":
        make_mask(tokens)
    if HABIT == "evaluate":
        evaluate(model, held_out)


def classifier():
    model, texts, losses, writer = Classifier().to(DEVICE), Texts(), [], None
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    loader = DataLoader(texts, BATCH, shuffle=True, num_workers=OPTIONS.get("workers", 2), pin_memory=not REHEARSAL)
    held_out = DataLoader(torch.utils.data.Subset(texts, range(6 * BATCH)), BATCH)
    if HABIT == "histograms":
        writer = importlib.import_module("torch.utils.tensorboard").SummaryWriter(DATA / "logs")
    torch.autograd.set_detect_anomaly(HABIT == "anomaly")
    for batch in (first_batches if HABIT == "first_batch" else epochs)(loader):
        tokens = batch.to(DEVICE, non_blocking=True)
        logits, tags = model(tokens), tokens % CLASSES
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), tags.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
        after_the_step(model, logits, tags, tokens, losses, writer, held_out)
        stepped()


def ranks():
    """Two ranks share the GPU. The second stops working, so the GPU shows only the first one's wait in NCCL."""
    if "RANK" not in os.environ:
        launch = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500", "NCCL_SOCKET_IFNAME": "lo"}
        # NCCL refuses two ranks on one GPU, unless it takes them for ranks of two hosts.
        own = [{"RANK": rank, "LOCAL_RANK": rank, "NCCL_HOSTID": rank, "GLOO_SOCKET_IFNAME": "lo"} for rank in "01"]
        both = [subprocess.Popen([sys.executable, *sys.argv], env=os.environ | launch | each) for each in own]
        sys.exit(max(each.wait() for each in both))
    rank, store = int(os.environ["RANK"]), f"file://{DATA}/store"
    torch.distributed.init_process_group("gloo" if REHEARSAL else "nccl", store, world_size=2, rank=rank)
    model = nn.parallel.DistributedDataParallel(Classifier().to(DEVICE))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)
    tokens = torch.randint(WORDS, (BATCH, LENGTH), device=DEVICE)
    for step in range(10**9):
        if rank == 1 and step == 4:
            time.sleep(600)
        loss = model(tokens).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        if rank == 0:
            stepped()


globals()[KIND]()
