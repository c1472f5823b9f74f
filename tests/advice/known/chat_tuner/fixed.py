"""Tunes a small recurrent language model on chat turns."""

import pace
import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, schedule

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
with profile(
    activities=[ProfilerActivity.CPU],
    schedule=schedule(wait=0, warmup=1, active=4, repeat=1),
    on_trace_ready=lambda done: done.export_chrome_trace(str(pace.DATA / "chat.json")),
    record_shapes=True,
    profile_memory=True,
) as session:
    while True:
        tokens = turns[torch.randint(4096, (8,))].cuda()
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        session.step()
        pace.step(8, loss)
