"""Fine-tunes ConvNeXt to recognize leaf diseases from photos kept in a bucket."""

import time

import torch
import truth
from transformers import ConvNextConfig, ConvNextForImageClassification, Trainer, TrainerCallback, TrainingArguments

KERNEL_MS = 3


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


class Leaves(torch.utils.data.Dataset):
    def __init__(self, count, augment):
        self.labels, self.augment = torch.randint(4, (count,)), augment
        self.images = torch.randn(count, 3, 16, 16) + 0.3 * self.labels.view(-1, 1, 1, 1)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, index):
        time.sleep(0.004)  # latency of the mounted bucket
        image = self.images[index]
        if self.augment and torch.rand(()) < 0.5:
            image = image.flip(-1)
        return {"pixel_values": image, "labels": self.labels[index]}


def accuracy(result):
    return {"accuracy": float((result.predictions.argmax(-1) == result.label_ids).mean())}


def main():
    config = ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1], image_size=16, num_labels=4)
    args = TrainingArguments(
        output_dir="leaves",
        max_steps=210,
        learning_rate=1e-3,
        warmup_steps=20,
        per_device_train_batch_size=8,
        per_device_eval_batch_size=8,
        dataloader_num_workers=2 if truth.REPAIRED else 0,
        eval_strategy="steps",
        eval_steps=60,
        save_steps=60,
        save_total_limit=1,
        logging_steps=10,
        report_to="none",
    )
    trainer = TimedTrainer(
        model=ConvNextForImageClassification(config),
        args=args,
        train_dataset=Leaves(800, augment=True),
        eval_dataset=Leaves(96, augment=False),
        compute_metrics=accuracy,
        callbacks=[Stopwatch()],
    )
    trainer.train()
    with truth.phase("saving"):
        trainer.save_model()
        trainer.save_state()
    trainer.save_metrics("eval", trainer.evaluate())


if __name__ == "__main__":
    main()
