"""Tunes a small Llama on made-up tokens, watches its embeddings, and polls for an outside evaluation."""

import time
from pathlib import Path

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments


class EmbeddingWatch(TrainerCallback):
    def on_step_end(self, args, state, control, model=None, **kwargs):
        weights = model.get_input_embeddings().weight.detach()
        self.largest = max(row.norm().item() for row in weights)  # planted: norms


class OutsideEvaluation(TrainerCallback):
    def on_epoch_end(self, args, state, control, **kwargs):
        result = Path(args.output_dir, f"evaluation-{state.global_step}.json")
        for _ in range(6):
            if result.exists():
                print(result.read_text())
                return
            time.sleep(0.5)  # planted: poll


config = LlamaConfig(vocab_size=1200, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
trainer = Trainer(
    model=LlamaForCausalLM(config),
    args=TrainingArguments(
        "out", per_device_train_batch_size=2, num_train_epochs=500, save_strategy="no", report_to=[]
    ),
    train_dataset=[{"input_ids": ids, "labels": ids} for ids in torch.randint(1200, (100, 8))],
    callbacks=[EmbeddingWatch(), OutsideEvaluation()],
)
trainer.train()
