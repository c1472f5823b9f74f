"""Tunes GPT-2 on made-up articles with Trainer, and scores summaries after each epoch."""

import os
import random

import torch
from rouge import rouge_l
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

os.environ["TOKENIZERS_PARALLELISM"] = "false"
WORDS = [f"word{number}" for number in range(128)]
tokenizer = Tokenizer(models.WordPiece({word: number for number, word in enumerate(WORDS)}, unk_token=WORDS[0]))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()


def collate(articles):
    encodings = tokenizer.encode_batch(articles)  # planted: tokenize
    ids = torch.tensor([encoding.ids[:16] for encoding in encodings])
    return {"input_ids": ids, "labels": ids}


class Rouge(TrainerCallback):
    def __init__(self):
        self.pairs = [(random.choices(WORDS, k=300), random.choices(WORDS, k=300)) for _ in range(85)]

    def on_epoch_end(self, args, state, control, **kwargs):
        print(state.epoch, rouge_l(self.pairs))


articles = [" ".join(random.choices(WORDS, k=9000))] * 160
model = GPT2LMHeadModel(GPT2Config(vocab_size=128, n_embd=16, n_layer=1, n_head=2, n_positions=16))
arguments = TrainingArguments(
    "out", per_device_train_batch_size=4, num_train_epochs=500, save_strategy="no", report_to=[]
)
Trainer(model, arguments, data_collator=collate, train_dataset=articles, callbacks=[Rouge()]).train()
