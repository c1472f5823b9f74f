"""Learns to swing a made-up pendulum, whose viewer is held to a frame rate."""

import math
import time

import torch
from torch import nn


class Pendulum:
    def __init__(self):
        self.angle, self.speed = 1.0, 0.0

    def step(self, torque, substeps=230_000):
        for _ in range(substeps):  # planted: simulate
            self.speed += (torque - 9.8 * math.sin(self.angle) - self.speed) / substeps
            self.angle += self.speed / substeps
        return [self.angle, self.speed], math.cos(self.angle)

    def render(self, fps=25):
        print(f"{self.angle:+.2f}")
        time.sleep(1 / fps)  # planted: render


policy = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1), nn.Tanh()).cuda()
optimizer = torch.optim.Adam(policy.parameters(), lr=3e-4)
env, observation, reward = Pendulum(), [1.0, 0.0], 0.0
for _ in range(100_000):
    torque = policy(torch.tensor(observation).cuda())
    optimizer.zero_grad()
    (-reward * torque).sum().backward()
    optimizer.step()
    observation, reward = env.step(torque.item())
    env.render()
