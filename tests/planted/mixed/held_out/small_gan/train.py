"""Trains a GAN on made-up data."""

import evaluation
import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus

generator, critic = nn.Linear(8, 16).cuda(), nn.Linear(16, 1).cuda()
optimizers = [torch.optim.Adam(each.parameters(), betas=(0.5, 0.999)) for each in (generator, critic)]
real_features, fake_features = np.random.normal(size=(2, 2000, 1200))
samples = np.random.default_rng(0).random((12_000, 1024), dtype=np.float32)


def update(optimizer, loss):
    optimizer.zero_grad()
    loss.mean().backward()
    optimizer.step()


for epoch in range(500):
    for _ in range(40):
        real, noise = torch.randn(32, 16).cuda(), torch.randn(32, 8).cuda()
        update(optimizers[1], softplus(-critic(real)) + softplus(critic(generator(noise).detach())))
        update(optimizers[0], softplus(-critic(generator(noise))))
    torch.cuda.synchronize()
    print(epoch, evaluation.frechet_distance(real_features, fake_features))
    evaluation.keep_samples(samples, epoch)
