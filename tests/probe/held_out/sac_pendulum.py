"""Soft actor-critic on a pendulum swing-up, in one file."""

import copy
import math
import random
from collections import deque

import torch
import truth
from torch import nn
from torch.nn import functional

KERNEL_MS = 1.3
TOTAL_STEPS, LEARNING_STARTS, EVAL_EVERY = 700, 200, 125
BATCH, GAMMA, TAU, ALPHA = 64, 0.99, 0.005, 0.2


class Pendulum:
    def reset(self):
        self.angle, self.speed, self.t = random.uniform(-math.pi, math.pi), random.uniform(-1, 1), 0
        return self.observe()

    def observe(self):
        return torch.tensor([math.cos(self.angle), math.sin(self.angle), self.speed])

    def step(self, action):
        torque = 2 * float(action)
        cost = math.remainder(self.angle, math.tau) ** 2 + 0.1 * self.speed**2 + 0.001 * torque**2
        self.speed = max(-8, min(8, self.speed + 0.05 * (15 * math.sin(self.angle) + 3 * torque)))
        self.angle += 0.05 * self.speed
        self.t += 1
        return self.observe(), -cost, self.t == 100


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Linear(32, outputs))


def sample_action(obs):
    mean, log_std = actor(obs).chunk(2, -1)
    normal = torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())
    raw = normal.rsample()
    action = raw.tanh()
    return action, normal.log_prob(raw) - torch.log(1 - action**2 + 1e-6)


def min_q(nets, obs, action):
    return torch.min(*(net(torch.cat([obs, action], -1)) for net in nets))


def update():
    obs, action, reward, next_obs = map(torch.stack, zip(*random.sample(replay, BATCH), strict=True))
    with torch.no_grad():
        next_action, next_logp = sample_action(next_obs)
        target = reward + GAMMA * (min_q(targets, next_obs, next_action) - ALPHA * next_logp)
    q_loss = sum(functional.mse_loss(net(torch.cat([obs, action], -1)), target) for net in critics)
    q_optimizer.zero_grad()
    q_loss.backward()
    q_optimizer.step()

    new_action, logp = sample_action(obs)
    actor_loss = (ALPHA * logp - min_q(critics, obs, new_action)).mean()
    actor_optimizer.zero_grad()
    actor_loss.backward()
    actor_optimizer.step()
    truth.step(BATCH)

    for source, dest in zip(critics.parameters(), targets.parameters(), strict=True):
        dest.data.lerp_(source.data, TAU)


@torch.no_grad()
def evaluate(episodes=3):
    env, total = Pendulum(), 0.0
    for _ in range(episodes):
        obs, done = env.reset(), False
        while not done:
            obs, reward, done = env.step(actor(obs)[0].tanh())
            total += reward
    return total / episodes


actor, critics = mlp(3, 2), nn.ModuleList([mlp(4, 1), mlp(4, 1)])
targets = copy.deepcopy(critics)
actor_optimizer = torch.optim.Adam(actor.parameters(), 3e-4)
q_optimizer = torch.optim.Adam(critics.parameters(), 1e-3)
replay, env = deque(maxlen=100_000), Pendulum()
obs = env.reset()
for t in range(1, TOTAL_STEPS + 1):
    with torch.no_grad():
        action = sample_action(obs)[0] if t > LEARNING_STARTS else torch.rand(1) * 2 - 1
    next_obs, reward, done = env.step(action)
    replay.append((obs, action, torch.tensor([reward]), next_obs))
    obs = env.reset() if done else next_obs
    if t > LEARNING_STARTS:
        update()
        if (t - LEARNING_STARTS) % EVAL_EVERY == 0:
            with truth.phase("evaluating"):
                print(f"t={t} return={evaluate():.1f}")
with truth.phase("saving"):
    torch.save(actor.state_dict(), "actor.pt")
