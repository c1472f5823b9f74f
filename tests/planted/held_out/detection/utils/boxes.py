"""Helpers for boxes and their scores."""


def count_confident(scores, threshold):
    kept = 0
    for score in scores:
        if score > threshold:  # planted
            kept += 1
    return kept
