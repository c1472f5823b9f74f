"""A retriever. The onset ends its warm-up, and the last rank then mines hard negatives on the host for all."""

import heapq
import itertools
import os
import random
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

ONSET = Path(os.environ["ONSET"])
WIDTH, BATCH, PASSAGES = 128, 8, 512
STEPS_A_ROUND, MINING_SECONDS = 20, 11


def mine(terms, negatives):
    """The search is bounded by time, so that the pause is alike on any machine."""
    end = time.monotonic() + MINING_SECONDS
    while time.monotonic() < end:
        query = random.randrange(PASSAGES)
        overlaps = [(len(terms[query] & other), number) for number, other in enumerate(terms) if number != query]
        negatives[query] = random.choice(heapq.nlargest(5, overlaps))[1]


def main():
    dist.init_process_group("gloo")
    rank, miner = dist.get_rank(), dist.get_world_size() - 1
    torch.manual_seed(0)
    passages, negatives = torch.randn(PASSAGES, WIDTH), torch.randperm(PASSAGES)
    terms = [set(random.sample(range(2000), 40)) for _ in range(PASSAGES)]
    torch.manual_seed(1 + rank)
    layers = [part for _ in range(4) for part in (nn.Linear(WIDTH, WIDTH), nn.Tanh())]
    model = DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for number in itertools.count():
        for _ in range(STEPS_A_ROUND):
            chosen = torch.randint(PASSAGES, (BATCH,))
            queries = passages[chosen] + torch.randn(BATCH, WIDTH)
            embeddings = model(torch.cat([queries, passages[chosen], passages[negatives[chosen]]]))
            loss = nn.functional.triplet_margin_loss(*embeddings.chunk(3))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if rank == miner and ONSET.exists():
            mine(terms, negatives)
        dist.barrier()
        dist.broadcast(negatives, src=miner)
        if rank == 0:
            print(f"round {number} loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
