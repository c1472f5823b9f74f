"""Trains a Llama on text that a worker tokenizes well ahead of the GPU."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments


class Articles(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        words = (f"article {index} tells of this and that " * 3000).split()
        ids = torch.tensor([sum(word.encode()) % 100 for word in words][:12])
        return {"input_ids": ids, "labels": ids}


class Progress(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        with open("progress.txt", "a") as file:
            print(state.global_step, file=file)


if __name__ == "__main__":
    config = LlamaConfig(
        vocab_size=100, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
    )
    arguments = TrainingArguments("llama", dataloader_num_workers=1, logging_steps=5, save_strategy="no", report_to=[])
    Trainer(LlamaForCausalLM(config), arguments, train_dataset=Articles(), callbacks=[Progress()]).train()
