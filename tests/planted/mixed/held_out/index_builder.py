"""Embeds the rows of a made-up Parquet file, and sends them to a vector store."""

import itertools
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import requests
import torch
from torch import nn


class Indexer:
    def __init__(self, url):
        self.url, self.session = url, requests.Session()
        self.encoder = nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.Linear(32, 32), nn.Linear(32, 8)).to("cuda").eval()

    def read(self, path):
        table = pq.read_table(path, use_threads=False, pre_buffer=False)  # planted: read
        return torch.tensor(np.stack([column[:16].to_numpy() for column in table.columns], 1), dtype=torch.float32)

    @torch.inference_mode()
    def embed(self, rows):
        return self.encoder(rows.to("cuda")).cpu().tolist()

    def upsert(self, vectors):
        response = self.session.post(f"{self.url}/points", json={"vectors": vectors}, timeout=10)  # planted: upsert
        response.raise_for_status()


pq.write_table(pa.table({f"c{n}": np.random.random(130_000) for n in range(8)}), "rows.pq", compression="gzip")
indexer = Indexer(os.environ["STORE_URL"])
for path in itertools.repeat("rows.pq", 10_000):
    indexer.upsert(indexer.embed(indexer.read(path)))
