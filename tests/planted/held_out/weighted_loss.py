"""Trains a language model with a weight for each token, and notes which tokens are hard."""

from collections import defaultdict

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

VOCABULARY = 64


class WeightedTrainer(Trainer):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.weights = torch.linspace(0.5, 1.5, VOCABULARY).to("cuda")
        self.difficulty = defaultdict(float)

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(input_ids=inputs["input_ids"])
        targets = inputs["input_ids"][:, 1:].flatten()
        losses = torch.nn.functional.cross_entropy(
            outputs.logits[:, :-1].flatten(0, 1), targets, weight=self.weights, reduction="none"
        )
        for token, loss in zip(targets, losses.detach(), strict=True):
            self.difficulty[int(token)] += float(loss)  # planted
        return (losses.mean(), outputs) if return_outputs else losses.mean()


WeightedTrainer(
    model=GPT2LMHeadModel(GPT2Config(vocab_size=VOCABULARY, n_embd=8, n_layer=1, n_head=1, n_positions=32)),
    args=TrainingArguments("weighted", per_device_train_batch_size=32, save_strategy="no", report_to=[]),
    train_dataset=[{"input_ids": row} for row in torch.randint(VOCABULARY, (20_000, 32))],
).train()
