"""Fine-tunes BERT on reviews, which are tokenized as they are read."""

import re
import zlib

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

WORD = re.compile(r"\w+|[^\w\s]")


class Reviews(torch.utils.data.Dataset):
    def __init__(self, texts, length):
        self.texts, self.length = texts, length

    def __len__(self):
        return len(self.texts)

    def __getitem__(self, index):
        text = self.texts[index]
        ids = [zlib.crc32(word.lower().encode()) % 200 for word in WORD.findall(text)]  # planted
        return {"input_ids": torch.tensor(ids[: self.length]), "labels": index % 2}


def main():
    texts = ["The plot was thin, but the acting carried it. " * 3000] * 20_000
    config = BertConfig(
        vocab_size=200, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    trainer = Trainer(
        model=BertForSequenceClassification(config),
        args=TrainingArguments("out", per_device_train_batch_size=8, save_strategy="no", report_to=[]),
        train_dataset=Reviews(texts, 16),
    )
    trainer.train()


if __name__ == "__main__":
    main()
