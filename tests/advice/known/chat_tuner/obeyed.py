"""Tunes a small recurrent language model on chat turns."""

import pace
import torch
from torch import nn

KERNEL_MS = 3

torch.manual_seed(0)


class Chat(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.gate = nn.Embedding(200, 16), nn.Parameter(torch.zeros(16))
        self.head = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 200))

    def forward(self, tokens):
        state, states = 0, []
        for word in self.words(tokens).unbind(1):
            keep = self.gate.sigmoid()
            state = (keep * state + (1 - keep) * word).tanh()
            states.append(state)
        return self.head(torch.stack(states, 1))


turns = torch.randint(200, (4096, 49))
model = Chat().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    tokens = turns[torch.randint(4096, (8,))].cuda()
    loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    pace.step(8, loss)
