"""Callbacks that all of the team's runs share."""

import gc
import time

from transformers import TrainerCallback


class Throughput(TrainerCallback):
    def on_step_begin(self, args, state, control, **kwargs):
        self.began = time.perf_counter()

    def on_step_end(self, args, state, control, **kwargs):
        print(f"{1 / (time.perf_counter() - self.began):.2f} steps/s")


class FreeMemory(TrainerCallback):
    def __init__(self):
        self.freed = 0

    def on_step_end(self, args, state, control, **kwargs):
        self.freed += gc.collect(2)  # planted
