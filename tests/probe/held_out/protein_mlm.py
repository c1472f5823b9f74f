"""Continues masked language modelling of ESM on one protein family."""

import torch
import truth
from transformers import EsmConfig, EsmForMaskedLM, Trainer, TrainerCallback, TrainingArguments

KERNEL_MS = 2.6
PAD, MASK, VOCAB, LENGTH = 1, 32, 33, 24


class TimedTrainer(Trainer):
    def evaluate(self, *args, **kwargs):
        with truth.phase("evaluating"):
            return super().evaluate(*args, **kwargs)

    def _save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super()._save_checkpoint(*args, **kwargs)


class Stopwatch(TrainerCallback):
    def on_optimizer_step(self, args, *_, **__):
        truth.step(args.train_batch_size * args.gradient_accumulation_steps)


class Family(torch.utils.data.IterableDataset):
    def __init__(self):
        self.consensus = torch.randint(4, 24, (LENGTH,))

    def __iter__(self):
        while True:
            mutated = torch.rand(LENGTH) < 0.2
            yield {"input_ids": torch.where(mutated, torch.randint(4, 24, (LENGTH,)), self.consensus)}


def mask_residues(rows):
    ids = torch.stack([row["input_ids"] for row in rows])
    masked = torch.rand(ids.shape) < 0.15
    return {
        "input_ids": ids.masked_fill(masked, MASK),
        "attention_mask": torch.ones_like(ids),
        "labels": ids.masked_fill(~masked, -100),
    }


config = EsmConfig(
    vocab_size=VOCAB,
    pad_token_id=PAD,
    mask_token_id=MASK,
    hidden_size=16,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
    position_embedding_type="rotary",
)
args = TrainingArguments(
    output_dir="esm-family",
    max_steps=200,
    per_device_train_batch_size=8,
    gradient_accumulation_steps=2,
    learning_rate=1e-3,
    adam_beta2=0.98,
    lr_scheduler_type="inverse_sqrt",
    warmup_steps=20,
    save_steps=50,
    save_total_limit=3,
    logging_steps=25,
    disable_tqdm=True,
    report_to="none",
)
TimedTrainer(
    model=EsmForMaskedLM(config),
    args=args,
    train_dataset=Family(),
    data_collator=mask_residues,
    callbacks=[Stopwatch()],
).train()
