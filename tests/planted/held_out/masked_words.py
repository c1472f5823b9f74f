"""Pretrains BERT, with rare words masked more often than common ones."""

import random
from dataclasses import dataclass

import torch
from transformers import BertConfig, BertForMaskedLM, Trainer, TrainingArguments

MASK, LENGTH = 1, 16


@dataclass
class RareWordCollator:
    corpus: list

    def probability(self, token):
        return min(0.5, 150 / self.corpus.count(token))  # planted

    def __call__(self, rows):
        labels = torch.tensor(rows)
        masked = torch.tensor([[random.random() < self.probability(token) for token in row] for row in rows])
        masked[:, 0] = True
        return {"input_ids": labels.masked_fill(masked, MASK), "labels": labels.masked_fill(~masked, -100)}


if __name__ == "__main__":
    corpus = random.choices(range(2, 120), k=160_000)
    rows = [corpus[start : start + LENGTH] for start in range(0, len(corpus), LENGTH)]
    config = BertConfig(
        vocab_size=120, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16
    )
    arguments = TrainingArguments(
        "bert", per_device_train_batch_size=8, dataloader_num_workers=1, save_strategy="no", report_to=[]
    )
    Trainer(BertForMaskedLM(config), arguments, data_collator=RareWordCollator(corpus), train_dataset=rows).train()
