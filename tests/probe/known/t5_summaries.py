"""Trains T5 to summarize with Adafactor, and generates summaries for a small validation set twice."""

import torch
import transformers
import truth

KERNEL_MS = 3


def articles(count):
    return [{"input_ids": ids, "labels": ids[:6].clone()} for ids in torch.randint(2, 100, (count, 12))]


class Trainer(transformers.Seq2SeqTrainer):
    def evaluate(self, *args, **kwargs):
        with truth.phase("evaluating"):
            return super().evaluate(*args, **kwargs)

    def _save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super()._save_checkpoint(*args, **kwargs)


class Steps(transformers.TrainerCallback):
    def on_optimizer_step(self, *_, **__):
        truth.step(4)


config = transformers.T5Config(
    vocab_size=100, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0
)
arguments = transformers.Seq2SeqTrainingArguments(
    "out",
    max_steps=190,
    optim="adafactor",
    per_device_train_batch_size=4,
    eval_strategy="steps",
    eval_steps=80,
    save_steps=100,
    predict_with_generate=True,
    generation_max_length=8,
    logging_steps=20,
    report_to=[],
)
trainer = Trainer(
    transformers.T5ForConditionalGeneration(config),
    arguments,
    train_dataset=articles(600),
    eval_dataset=articles(48),
    compute_metrics=lambda found: {"length": float((found.predictions > 0).sum(-1).mean())},
    callbacks=[Steps()],
)
trainer.train()
with truth.phase("saving"):
    trainer.save_model("final")
