"""Teaches a car to climb a hill by Q-learning."""

import copy
import itertools
import random
from collections import deque

import gymnasium
import numpy as np
import pace
import torch
from matplotlib.figure import Figure
from torch import nn

KERNEL_MS = 2

random.seed(0)
torch.manual_seed(0)
world = gymnasium.make("MountainCar-v0")
state, _ = world.reset(seed=0)
model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 3)).cuda()
target = copy.deepcopy(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
memory, losses = deque(maxlen=10000), []
figure = Figure(figsize=(6, 4))
axes = figure.subplots()


def show_progress():
    axes.clear()
    axes.plot(losses)
    axes.set(xlabel="iteration", ylabel="loss")
    figure.savefig("progress.png")


for iteration in itertools.count():
    for _ in range(4):
        with torch.no_grad():
            best = model(torch.from_numpy(state).cuda()).argmax().item()
        action = random.randrange(3) if random.random() < 0.2 else best
        after, reward, arrived, late, _ = world.step(action)
        memory.append((state, action, np.float32(reward), after, np.float32(not arrived)))
        state = world.reset()[0] if arrived or late else after
    columns = zip(*random.choices(memory, k=64), strict=True)
    states, actions, rewards, afters, alive = (torch.from_numpy(np.array(each)).cuda() for each in columns)
    with torch.no_grad():
        goals = rewards + 0.99 * alive * target(afters).amax(1)
    loss = nn.functional.smooth_l1_loss(model(states).gather(1, actions[:, None]).squeeze(1), goals)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
    if iteration % 10 == 0:
        target.load_state_dict(model.state_dict())
    if iteration % 20 == 0:
        show_progress()
    pace.step(4, loss)
