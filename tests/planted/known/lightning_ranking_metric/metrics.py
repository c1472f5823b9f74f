"""Retrieval metrics."""

import numpy as np


def recall_at(k, queries, catalogue, wanted):
    scores = queries @ catalogue.T
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]  # planted
    return float((best == wanted[:, None]).any(axis=1).mean())
