"""Runs a recurrent model of river flow over many basins, hour by hour."""

import logging

import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 6
BASINS, WIDTH = 120, 8

if not (FILE := pace.DATA / "weather.npy").exists():
    np.save(FILE, np.random.default_rng(0).gamma(2, 3, (2000, BASINS, WIDTH)).astype(np.float32))

logging.basicConfig(filename="flows.log", level=logging.INFO)
log = logging.getLogger("flows")
torch.manual_seed(0)
weather = np.load(FILE)
mean, spread = weather.mean((0, 1)), weather.std((0, 1))
inlet, loop, outlet = nn.Linear(WIDTH, 4 * WIDTH).cuda(), nn.Linear(WIDTH, 4 * WIDTH).cuda(), nn.Linear(WIDTH, 1).cuda()


@torch.no_grad()
def advance(forcing, hidden, memory):
    scaled = (forcing - mean) / spread
    log.debug(f"forcing {forcing}, scaled {scaled}")
    keep, take, give, fresh = (inlet(torch.from_numpy(scaled).cuda()) + loop(hidden)).chunk(4, 1)
    memory = keep.sigmoid() * memory + take.sigmoid() * fresh.tanh()
    hidden = give.sigmoid() * memory.tanh()
    flow = outlet(hidden).exp().cpu()
    state = {"hidden": hidden, "memory": memory, "keep": keep, "take": take, "give": give, "flow": flow}
    for name, values in state.items():
        log.debug(f"{name} {values.cpu().numpy()}")
    return flow, hidden, memory


while True:
    hidden, memory = torch.zeros(BASINS, WIDTH).cuda(), torch.zeros(BASINS, WIDTH).cuda()
    for forcing in weather:
        flow, hidden, memory = advance(forcing, hidden, memory)
        pace.step(BASINS, flow.mean())
    log.info("season done")
