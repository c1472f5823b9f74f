"""Trains GPT-2, and reports each step to the team's tracker."""

import json
import os
import urllib.request

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class TrackerCallback(TrainerCallback):
    def __init__(self, url):
        self.url = f"{url}/runs/1/metrics"

    def on_log(self, args, state, control, logs=None, **kwargs):
        body = json.dumps({"step": state.global_step, **logs}).encode()
        request = urllib.request.Request(self.url, body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=10) as response:  # planted
            response.read()


config = GPT2Config(vocab_size=128, n_embd=16, n_layer=1, n_head=2, n_positions=16)
dataset = [{"input_ids": ids, "labels": ids} for ids in torch.randint(128, (4000, 16))]
arguments = TrainingArguments(
    "out", per_device_train_batch_size=4, max_steps=100_000, logging_steps=1, save_strategy="no", report_to=[]
)
callbacks = [TrackerCallback(os.environ["TRACKER_URL"])]
Trainer(GPT2LMHeadModel(config), arguments, train_dataset=dataset, callbacks=callbacks).train()
