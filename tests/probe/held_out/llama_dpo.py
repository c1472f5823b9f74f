"""Direct preference optimization of a small Llama against a frozen copy of itself."""

import copy

import torch
import truth
from torch.nn import functional
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

KERNEL_MS = 3.3
BETA, PROMPT = 0.1, 6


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


def answer_logprob(model, ids):
    logits = model(input_ids=ids, use_cache=False).logits[:, PROMPT - 1 : -1]
    return logits.log_softmax(-1).gather(-1, ids[:, PROMPT:, None]).sum((1, 2))


class PreferenceTrainer(TimedTrainer):
    def __init__(self, model, **kwargs):
        super().__init__(model=model, **kwargs)
        self.reference = copy.deepcopy(model).requires_grad_(False).eval()

    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        ids = torch.cat([inputs["chosen"], inputs["rejected"]])
        with torch.no_grad():
            baseline = answer_logprob(self.reference, ids)
        chosen, rejected = (answer_logprob(model, ids) - baseline).chunk(2)
        loss = -functional.logsigmoid(BETA * (chosen - rejected)).mean()
        return (loss, {"margin": chosen - rejected}) if return_outputs else loss


def preferences(count):
    return [
        {
            "chosen": torch.cat([prompt, torch.randint(3, 60, (8,))]),
            "rejected": torch.cat([prompt, torch.randint(40, 100, (8,))]),
        }
        for prompt in torch.randint(3, 100, (count, PROMPT))
    ]


config = LlamaConfig(vocab_size=100, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
args = TrainingArguments(
    output_dir="dpo",
    max_steps=60,
    per_device_train_batch_size=2,
    per_device_eval_batch_size=4,
    gradient_accumulation_steps=4,
    learning_rate=5e-4,
    lr_scheduler_type="cosine",
    warmup_steps=6,
    eval_strategy="steps",
    eval_steps=15,
    save_steps=30,
    logging_steps=5,
    label_names=["chosen", "rejected"],
    prediction_loss_only=True,
    remove_unused_columns=False,
    report_to="none",
)
trainer = PreferenceTrainer(
    LlamaForCausalLM(config),
    args=args,
    train_dataset=preferences(480),
    eval_dataset=preferences(48),
    callbacks=[Stopwatch()],
)
result = trainer.train()
trainer.log_metrics("train", result.metrics)
with truth.phase("saving"):
    trainer.save_model("dpo/final")
