"""Pretrains on made-up pages that a worker normalises, and redraws the loss curve at each log."""

import unicodedata

import matplotlib.pyplot as plt
import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


class Pages(torch.utils.data.Dataset):
    def __init__(self):
        self.page = "Un café très crémeux. " * 20_000

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        text = unicodedata.normalize("NFD", self.page)  # planted: clean
        text = "".join(letter for letter in text if unicodedata.category(letter) != "Mn")  # planted: clean
        ids = torch.tensor(list(text[:16].encode()))
        return {"input_ids": ids, "labels": ids}


class LossCurve(TrainerCallback):
    def on_log(self, args, state, control, **kwargs):
        plt.plot([entry["loss"] for entry in state.log_history])  # planted: plot
        plt.savefig("loss.png", dpi=220)  # planted: plot
        plt.close()


if __name__ == "__main__":
    plt.switch_backend("agg")
    model = GPT2LMHeadModel(GPT2Config(vocab_size=128, n_embd=16, n_layer=1, n_head=2, n_positions=16))
    arguments = TrainingArguments(
        "out",
        per_device_train_batch_size=6,
        dataloader_num_workers=1,
        logging_steps=2,
        save_strategy="no",
        report_to=[],
    )
    Trainer(model, arguments, train_dataset=Pages(), callbacks=[LossCurve()]).train()
