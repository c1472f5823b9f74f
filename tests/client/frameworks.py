"""Trains a tiny model with a real framework, under the Python that has it. Arguments: what to do, and a folder."""

import json
import os
import pickle
import sys
import time
from pathlib import Path

import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[2] / "exporter"))
from gpuwhy import client

LENGTH, BATCH, STEPS, SAMPLE_SECONDS, EVALUATION_SECONDS = 32, 4, 12, 0.01, 3


def tiny_model():
    shape = {"hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 3, "num_attention_heads": 4}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=500, attn_implementation="eager", **shape))


class Tokens(torch.utils.data.Dataset):
    def __init__(self, count, seconds):
        self.count, self.seconds = count, seconds

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(self.seconds)
        return dict.fromkeys(("input_ids", "labels"), torch.randint(500, (LENGTH,)))


def flops():
    from torch.utils.flop_counter import FlopCounterMode

    model, tokens = tiny_model(), torch.randint(500, (BATCH, LENGTH))
    parameters = sum(each.weight.numel() for each in model.modules() if isinstance(each, torch.nn.Linear))
    results = []
    for training in (True, False):
        with FlopCounterMode(display=False) as counter:
            loss = model(tokens, labels=tokens).loss
            if training:
                loss.backward()
        ours = client.transformer_flops_per_token(parameters, 3, 4, 16, LENGTH, training)
        results.append((ours * tokens.numel(), counter.get_total_flops()))
    print(json.dumps(results))


def hugging_face():
    every = {"save_steps": 6, "eval_steps": 6, "eval_strategy": "steps", "logging_steps": 3}
    batches = {"per_device_train_batch_size": BATCH // 2, "gradient_accumulation_steps": 2}
    arguments = transformers.TrainingArguments(
        sys.argv[2], max_steps=STEPS, report_to=[], use_cpu=True, **every, **batches
    )
    data = {"train_dataset": Tokens(BATCH * STEPS, SAMPLE_SECONDS), "eval_dataset": Tokens(1, EVALUATION_SECONDS)}
    callback = client.HuggingFaceCallback(client.Reporter(flops_per_token=1000))
    transformers.Trainer(tiny_model(), arguments, callbacks=[callback], **data).train()


def lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = tiny_model()

        def training_step(self, batch):
            return self.model(**batch).loss

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    # Through pickle, as under the ddp_spawn strategy.
    callback = pickle.loads(pickle.dumps(client.LightningCallback(client.Reporter(flops_per_token=1000))))
    options = {"default_root_dir": sys.argv[2], "logger": False, "num_sanity_val_steps": 0, "accelerator": "cpu"}
    loaders = (Tokens(BATCH * STEPS // 2, SAMPLE_SECONDS), Tokens(1, EVALUATION_SECONDS))
    lightning.Trainer(max_epochs=2, callbacks=[callback], **options).fit(
        Module(), *(torch.utils.data.DataLoader(each, BATCH) for each in loaders)
    )


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    globals()[sys.argv[1]]()
