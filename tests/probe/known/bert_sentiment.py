"""Fine-tunes BERT for sentiment, with F1 and a checkpoint after each epoch and the best model loaded at the end."""

import torch
import transformers
import truth
from sklearn.metrics import f1_score

KERNEL_MS = 3


def reviews(count):
    return [{"input_ids": torch.randint(100, (12,)), "labels": i % 2} for i in range(count)]


def compute_metrics(prediction):
    return {"f1": f1_score(prediction.label_ids, prediction.predictions.argmax(-1), average="macro")}


class Trainer(transformers.Trainer):
    def evaluate(self, *args, **kwargs):
        with truth.phase("evaluating"):
            return super().evaluate(*args, **kwargs)

    def _save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super()._save_checkpoint(*args, **kwargs)


class Steps(transformers.TrainerCallback):
    def on_optimizer_step(self, *_, **__):
        truth.step(8)


config = transformers.BertConfig(
    vocab_size=100, hidden_size=16, intermediate_size=32, num_hidden_layers=2, num_attention_heads=2
)
arguments = transformers.TrainingArguments(
    "out",
    num_train_epochs=4,
    per_device_train_batch_size=8,
    eval_strategy="epoch",
    save_strategy="epoch",
    load_best_model_at_end=True,
    metric_for_best_model="f1",
    logging_steps=10,
    report_to=[],
)
Trainer(
    transformers.BertForSequenceClassification(config),
    arguments,
    train_dataset=reviews(440),
    eval_dataset=reviews(200),
    compute_metrics=compute_metrics,
    callbacks=[Steps()],
).train()
