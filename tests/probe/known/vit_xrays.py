"""Fine-tunes a ViT on X-rays, which are decoded in the training process because the default is no workers."""

import time

import torch
import transformers
import truth

KERNEL_MS = 3


class Xrays(torch.utils.data.Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(0.015)  # Decoding a DICOM file.
        return {"pixel_values": torch.rand(1, 8, 8), "labels": index % 2}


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


config = transformers.ViTConfig(
    image_size=8,
    patch_size=4,
    num_channels=1,
    hidden_size=16,
    intermediate_size=32,
    num_hidden_layers=2,
    num_attention_heads=2,
)
arguments = transformers.TrainingArguments(
    "out",
    num_train_epochs=6 if truth.REPAIRED else 3,
    dataloader_num_workers=3 if truth.REPAIRED else 0,
    per_device_train_batch_size=8,
    eval_strategy="epoch",
    save_strategy="epoch",
    logging_steps=1,
    report_to=[],
)
Trainer(
    transformers.ViTForImageClassification(config),
    arguments,
    train_dataset=Xrays(360),
    eval_dataset=Xrays(64),
    callbacks=[Steps()],
).train()
