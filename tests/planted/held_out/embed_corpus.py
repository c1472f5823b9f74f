"""Embeds a corpus, and puts the vectors into a search index."""

import http.client
import json
import os
from urllib.parse import urlsplit

import torch
from torch import nn


class Index:
    def __init__(self, url):
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc)

    def upsert(self, first_id, vectors):
        points = [{"id": first_id + offset, "vector": vector} for offset, vector in enumerate(vectors)]
        self.connection.request("POST", "/collections/corpus/points", json.dumps(points))
        response = self.connection.getresponse()  # planted
        return json.load(response)


@torch.inference_mode()
def main():
    layers = nn.EmbeddingBag(1000, 16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 8)
    encoder = nn.Sequential(*layers).eval().to("cuda")
    index = Index(os.environ["TRACKER_URL"])
    for start in range(0, 10_000_000, 16):
        tokens = torch.randint(1000, (16, 32)).to("cuda")
        vectors = nn.functional.normalize(encoder(tokens)).cpu()
        index.upsert(start, vectors.tolist())


main()
