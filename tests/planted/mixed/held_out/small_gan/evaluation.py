"""What is kept of each epoch."""

import numpy as np
from scipy import linalg


def frechet_distance(real, fake):
    first, second = np.cov(real, rowvar=False), np.cov(fake, rowvar=False)  # planted: fid
    root = linalg.sqrtm(first @ second)  # planted: fid
    return np.sum((real.mean(0) - fake.mean(0)) ** 2) + np.trace(first + second - 2 * root.real)


def keep_samples(samples, epoch):
    np.savez_compressed(f"samples{epoch % 2}.npz", samples=samples)  # planted: samples
