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

LENGTH, BATCH, STEPS, SAMPLE_SECONDS, GPU_SECONDS = 32, 4, 12, 0.01, 100
SKIPPED = []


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


class Spy(client.Reporter):
    """Notes the last state that was sent whenever the job says what it is doing."""

    def __init__(self):
        super().__init__(flops_per_token=1000)
        self.sent, self.states = client.RUNNING, {}

    def _send(self):
        self.sent = self._state
        super()._send()

    def note(self, activity):
        self.states[activity] = sorted({*self.states.get(activity, ()), self.sent})


def wait_for_the_gpu():
    """It costs the test no time, since only the client's clock moves on."""
    SKIPPED.append(GPU_SECONDS)


def wrappers_on(*objects):
    return [name for each in objects for name, value in vars(each).items() if isinstance(value, client._Wrapper)]


def hugging_face():
    import accelerate

    reporter, send_to_device = Spy(), accelerate.data_loader.send_to_device

    def blocking_copy(*arguments, **keywords):
        wait_for_the_gpu()
        return send_to_device(*arguments, **keywords)

    accelerate.data_loader.send_to_device = blocking_copy

    class Trainer(transformers.Trainer):
        def save_model(self, *arguments, **keywords):
            reporter.note("save")
            super().save_model(*arguments, **keywords)

    class Slow(transformers.TrainerCallback):
        def on_step_begin(self, *_, train_dataloader, **__):
            reporter.note("step")
            wait_for_the_gpu()
            assert not wrappers_on(pickle.loads(pickle.dumps((train_dataloader.base_dataloader, callback)))[0])

        def on_prediction_step(self, *_, **__):
            reporter.note("evaluation")
            wait_for_the_gpu()

        def on_step_end(self, arguments, state, control, **__):
            wait_for_the_gpu()
            # A save that no setting foretells, and then an end in the middle of the epoch.
            if state.global_step == 4:
                control.should_save = control.should_training_stop = True

        def on_save(self, *_, **__):
            wait_for_the_gpu()

        on_log = on_save

    every = {"save_steps": 6, "eval_steps": 6, "eval_strategy": "steps", "logging_steps": 3}
    batches = {"per_device_train_batch_size": BATCH // 2, "gradient_accumulation_steps": 2}
    arguments = transformers.TrainingArguments(
        sys.argv[2], max_steps=STEPS, report_to=[], use_cpu=True, **every, **batches
    )
    data = {"train_dataset": Tokens(BATCH * STEPS, SAMPLE_SECONDS), "eval_dataset": Tokens(1, 0)}
    callback = client.HuggingFaceCallback(reporter)
    trainer = Trainer(tiny_model(), arguments, callbacks=[Slow(), callback, Slow()], **data)
    trainer.train()
    trainer.train(resume_from_checkpoint=True)
    pickle.dumps(trainer.model)
    left = wrappers_on(trainer, trainer.callback_handler.train_dataloader.base_dataloader)
    Path("result.json").write_text(json.dumps({"states": reporter.states, "left": left}))


def lightning():
    import lightning

    # Through pickle, as under the ddp_spawn strategy.
    callback = pickle.loads(pickle.dumps(client.LightningCallback(Spy())))
    reporter, item = callback.reporter, torch.Tensor.item

    def slow_item(tensor):
        if tensor.is_floating_point():  # and so not the loader's seed
            wait_for_the_gpu()
        return item(tensor)

    torch.Tensor.item = slow_item

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = tiny_model()

        def training_step(self, batch):
            reporter.note("step")
            loss = self.model(**batch).loss
            self.log("loss", loss, prog_bar=True)
            return loss

        def validation_step(self, batch):
            reporter.note("evaluation")
            wait_for_the_gpu()

        def on_before_batch_transfer(self, batch, *_):
            wait_for_the_gpu()
            return batch

        def on_train_batch_end(self, *_):
            wait_for_the_gpu()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    class Files(lightning.pytorch.plugins.TorchCheckpointIO):
        def save_checkpoint(self, *arguments, **keywords):
            reporter.note("save")
            super().save_checkpoint(*arguments, **keywords)

    options = {"default_root_dir": sys.argv[2], "logger": False, "num_sanity_val_steps": 0, "accelerator": "cpu"}
    loaders = (Tokens(BATCH * STEPS // 2, SAMPLE_SECONDS), Tokens(1, 0))
    trainer = lightning.Trainer(max_epochs=2, callbacks=[callback], plugins=[Files()], **options)
    trainer.fit(Module(), *(torch.utils.data.DataLoader(each, BATCH) for each in loaders))
    left = wrappers_on(trainer, trainer.fit_loop.epoch_loop)
    Path("result.json").write_text(json.dumps({"states": reporter.states, "left": left}))


if __name__ == "__main__":
    os.chdir(sys.argv[2])
    client.monotonic = lambda: time.monotonic() + sum(SKIPPED)
    globals()[sys.argv[1]]()
