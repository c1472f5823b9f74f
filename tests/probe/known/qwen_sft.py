"""Instruction tuning with accumulation, which writes a checkpoint to a network disk every five steps."""

import time

import torch
import transformers
import truth

KERNEL_MS = 2


def dialogues(count):
    return [{"input_ids": ids, "labels": ids} for ids in torch.randint(100, (count, 12))]


class Trainer(transformers.Trainer):
    def evaluate(self, *args, **kwargs):
        with truth.phase("evaluating"):
            return super().evaluate(*args, **kwargs)

    def _save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super()._save_checkpoint(*args, **kwargs)
            time.sleep(0.8)  # Flushing the shards to the network disk.


class Steps(transformers.TrainerCallback):
    def on_optimizer_step(self, *_, **__):
        truth.step(8)


config = transformers.Qwen2Config(
    vocab_size=100,
    num_key_value_heads=2,
    hidden_size=16,
    intermediate_size=32,
    num_hidden_layers=2,
    num_attention_heads=2,
)
arguments = transformers.TrainingArguments(
    "out",
    max_steps=165 if truth.REPAIRED else 95,
    save_steps=80 if truth.REPAIRED else 5,
    save_total_limit=2,
    per_device_train_batch_size=4,
    gradient_accumulation_steps=2,
    eval_strategy="steps",
    eval_steps=45,
    logging_steps=5,
    report_to=[],
    disable_tqdm=True,
)
Trainer(
    transformers.Qwen2ForCausalLM(config),
    arguments,
    train_dataset=dialogues(2000),
    eval_dataset=dialogues(160),
    callbacks=[Steps()],
).train()
