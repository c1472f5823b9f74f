"""PPO in one file: rollouts in a simulator, epochs of minibatches, and a greedy episode every fifth round."""

import time

import torch
import truth
from torch import nn
from torch.distributions import Normal

KERNEL_MS = 4


def simulate(state, action):
    time.sleep(0.002)  # One step of physics.
    state = (0.9 * state + 0.1 * action).clamp(-2, 2)
    return state, -state.square().sum(-1)


actor, critic = (nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, n)) for n in (4, 1))
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=3e-4)
state = torch.randn(8, 4)
for update in range(1, 21):
    buffer = []
    for _ in range(32):
        with torch.no_grad():
            policy, value = Normal(actor(state), 0.5), critic(state)[:, 0]
            action = policy.sample()
        following, reward = simulate(state, action.cpu())
        buffer.append((state, action, policy.log_prob(action).sum(-1), reward, value))
        state = following
    states, actions, old, rewards, values = (torch.cat(column) for column in zip(*buffer, strict=True))
    for _ in range(5):
        for rows in torch.randperm(256).split(64):
            ratio = (Normal(actor(states[rows]), 0.5).log_prob(actions[rows]).sum(-1) - old[rows]).exp()
            advantage = rewards[rows] - values[rows]
            loss = -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()
            loss = loss + 0.5 * (critic(states[rows])[:, 0] - rewards[rows]).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            truth.step(len(rows))
    print(update, loss.item())
    if update % 5 == 0:
        with truth.phase("evaluating"), torch.no_grad():
            probe, score = torch.ones(1, 4), 0
            for _ in range(80):
                probe, reward = simulate(probe, actor(probe).cpu())
                score += reward.item()
        with truth.phase("saving"):
            torch.save({"actor": actor.state_dict(), "score": score}, "agent.pt")
