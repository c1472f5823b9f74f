"""Trains a value function for a pendulum under a random policy."""

import os

import gymnasium as gym
import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 4

torch.manual_seed(0)
os.environ["SDL_VIDEODRIVER"] = os.environ["SDL_AUDIODRIVER"] = "dummy"
env = gym.make("Pendulum-v1", render_mode="rgb_array")
env.action_space.seed(0)
state, _ = env.reset(seed=0)
model = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    states, rewards = [], []
    for _ in range(16):
        states.append(state)
        state, reward, ended, cut, _ = env.step(env.action_space.sample())
        rewards.append(reward / 10)
        if ended or cut:
            state, _ = env.reset()
    values = model(torch.from_numpy(np.stack([*states, state])).cuda())[:, 0]
    loss = nn.functional.mse_loss(
        values[:-1], torch.tensor(rewards, dtype=torch.float32).cuda() + 0.9 * values[1:].detach()
    )
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    pace.step(16, loss)
