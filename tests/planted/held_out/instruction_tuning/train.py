"""Tunes a Llama on instructions."""

import torch
from callbacks import FreeMemory, Throughput
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

config = LlamaConfig(vocab_size=100, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
examples = [{"input_ids": row, "labels": row} for row in torch.randint(100, (8000, 12))]
trainer = Trainer(
    model=LlamaForCausalLM(config),
    args=TrainingArguments(
        output_dir="tuned",
        per_device_train_batch_size=2,
        gradient_accumulation_steps=3,
        save_strategy="no",
        report_to="none",
    ),
    train_dataset=examples,
    callbacks=[Throughput(), FreeMemory()],
)
trainer.train()
