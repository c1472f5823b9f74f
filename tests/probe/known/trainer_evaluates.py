"""A Trainer that evaluates for two thirds of its time."""

import torch
import transformers
import truth

KERNEL_MS = 1


class Tokens(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return dict.fromkeys(("input_ids", "labels"), torch.randint(100, (8,)))


class Trainer(transformers.Trainer):
    def evaluate(self, *arguments, **keywords):
        with truth.phase("evaluating"):
            return super().evaluate(*arguments, **keywords)


class Steps(transformers.TrainerCallback):
    def on_optimizer_step(self, *_, **__):
        truth.step(4)


shape = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
arguments = transformers.TrainingArguments(
    "out",
    max_steps=400 if truth.REPAIRED else 160,
    per_device_train_batch_size=4,
    eval_strategy="steps",
    eval_steps=400 if truth.REPAIRED else 20,
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
)
model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=100, **shape))
Trainer(model, arguments, train_dataset=Tokens(4000), eval_dataset=Tokens(800), callbacks=[Steps()]).train()
