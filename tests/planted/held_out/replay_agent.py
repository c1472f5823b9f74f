"""Learns action values from a replay buffer that a second thread fills."""

import random
import threading
import time
from collections import deque

import torch
from torch import nn


class Simulator:
    """Stands for a robot, which answers at its own pace."""

    def rollout(self):
        time.sleep(0.12)
        return [(torch.randn(8), random.random()) for _ in range(16)]


class ReplayBuffer:
    def __init__(self):
        self.items, self.fresh = deque(maxlen=2000), threading.Semaphore(0)

    def extend(self, transitions):
        self.items.extend(transitions)
        self.fresh.release()

    def sample(self, count):
        self.fresh.acquire()  # planted
        states, rewards = zip(*random.choices(self.items, k=count), strict=True)
        return torch.stack(states), torch.tensor(rewards)


def act(buffer):
    simulator = Simulator()
    while True:
        buffer.extend(simulator.rollout())


def learn(buffer):
    network = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1)).cuda()
    optimizer = torch.optim.Adam(network.parameters())
    for update in range(1_000_000):
        states, rewards = buffer.sample(32)
        loss = nn.functional.huber_loss(network(states.cuda()).squeeze(1), rewards.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(update, loss.item())


if __name__ == "__main__":
    replay = ReplayBuffer()
    threading.Thread(target=act, args=(replay,), daemon=True).start()
    learn(replay)
