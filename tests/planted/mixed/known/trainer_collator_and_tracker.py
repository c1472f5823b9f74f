"""Trains GPT-2 on made-up text that its collator cleans, and reports each step to a tracker."""

import os
import re

import requests
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


def collate(rows):
    texts = [re.sub(r"<[^>]+>|\s+", " ", row["page"]) for row in rows]  # planted: collate
    ids = torch.tensor([list(text[:16].encode()) for text in texts])
    return {"input_ids": ids, "labels": ids}


class Tracker(TrainerCallback):
    def on_log(self, args, state, control, logs=None, **kwargs):
        requests.post(os.environ["TRACKER_URL"], json=logs, timeout=10)  # planted: tracker


pages = [{"page": "<p>some  made-up <b>words</b></p>\n" * 8000}] * 50_000
model = GPT2LMHeadModel(GPT2Config(vocab_size=128, n_embd=16, n_layer=1, n_head=2, n_positions=16))
arguments = TrainingArguments(
    "out", per_device_train_batch_size=4, logging_steps=1, save_strategy="no", report_to=[], remove_unused_columns=False
)
Trainer(model, arguments, data_collator=collate, train_dataset=pages, callbacks=[Tracker()]).train()
