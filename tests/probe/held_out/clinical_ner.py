"""Fine-tunes DistilBERT to tag drugs and doses in clinical notes."""

import random

import torch
import truth
from torch.nn.utils.rnn import pad_sequence
from transformers import DistilBertConfig, DistilBertForTokenClassification, Trainer, TrainerCallback, TrainingArguments

KERNEL_MS = 3.7
LABELS = ["O", "B-DRUG", "I-DRUG", "B-DOSE", "I-DOSE"]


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


def notes(count):
    sentences = [torch.randint(1, 200, (random.randint(6, 20),)) for _ in range(count)]
    return [{"input_ids": ids, "labels": ids % len(LABELS)} for ids in sentences]


def collate(rows):
    ids = pad_sequence([row["input_ids"] for row in rows], batch_first=True)
    labels = pad_sequence([row["labels"] for row in rows], batch_first=True, padding_value=-100)
    return {"input_ids": ids, "attention_mask": (ids != 0).long(), "labels": labels}


def compute_metrics(result):
    predicted, labels = result.predictions.argmax(-1), result.label_ids
    hits = ((predicted == labels) & (labels > 0)).sum()
    return {"f1": float(2 * hits / (((predicted > 0) & (labels >= 0)).sum() + (labels > 0).sum()))}


config = DistilBertConfig(vocab_size=200, dim=16, hidden_dim=32, n_layers=1, n_heads=2, num_labels=len(LABELS))
args = TrainingArguments(
    output_dir="ner",
    num_train_epochs=4,
    learning_rate=2e-3,
    weight_decay=0.01,
    per_device_train_batch_size=8,
    per_device_eval_batch_size=16 if truth.REPAIRED else 1,
    eval_strategy="epoch",
    save_strategy="epoch",
    save_total_limit=2,
    load_best_model_at_end=True,
    metric_for_best_model="f1",
    report_to="none",
)
trainer = TimedTrainer(
    model=DistilBertForTokenClassification(config),
    args=args,
    train_dataset=notes(480),
    eval_dataset=notes(64),
    data_collator=collate,
    compute_metrics=compute_metrics,
    callbacks=[Stopwatch()],
)
trainer.train()
with truth.phase("saving"):
    trainer.save_model()
