"""Trains GPT-2 on blocks that were tokenized beforehand."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

model = GPT2LMHeadModel(GPT2Config(vocab_size=128, n_embd=16, n_layer=1, n_head=2, n_positions=16))
blocks = [{"input_ids": ids, "labels": ids} for ids in torch.randint(128, (4000, 16))]
arguments = TrainingArguments("out", per_device_train_batch_size=4, logging_steps=10, save_strategy="no", report_to=[])
Trainer(model, arguments, train_dataset=blocks).train()
