"""Tunes a classifier beside a large frozen table, and keeps a snapshot for a demo to load."""

import os

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments


class Snapshot(TrainerCallback):
    def __init__(self, every):
        self.every = every

    def on_step_end(self, args, state, control, model=None, **kwargs):
        if state.global_step % self.every == 0:
            torch.save(model.state_dict(), "snapshot.tmp")  # planted
            os.replace("snapshot.tmp", "snapshot.pt")  # planted


def main():
    config = BertConfig(
        vocab_size=2_000_000, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    model = BertForSequenceClassification(config)
    model.bert.embeddings.requires_grad_(False)
    data = [{"input_ids": row, "labels": int(row[0]) % 2} for row in torch.randint(30_000, (8000, 12))]
    arguments = TrainingArguments("runs", per_device_train_batch_size=4, save_strategy="no", report_to=[])
    trainer = Trainer(model, arguments, train_dataset=data)
    trainer.add_callback(Snapshot(every=3))
    trainer.train()


if __name__ == "__main__":
    main()
