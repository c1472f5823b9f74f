import tokenizers
import torch
import transformers
from PIL import Image
from transformers.debug_utils import DebugUnderflowOverflow
from transformers.trainer_utils import TrainerMemoryTracker

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *(f"w{each}" for each in range(9000))]
TOKENIZER = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})
TEXT = " ".join(WORDS[4:400])
MODEL = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=2, n_embd=96))


def _trainer():
    trainer = transformers.Trainer(MODEL, transformers.TrainingArguments("out", use_cpu=True))
    trainer.create_optimizer_and_scheduler(9)
    return trainer


def data_row():
    logits = [{"input_ids": list(range(900))}] * 64
    while True:
        transformers.default_data_collator(logits)
        yield


def to_the_gpu_row():
    trainer, batch = _trainer(), {"ids": [torch.ones(2)] * 999}
    while True:
        trainer._prepare_inputs(batch)
        yield


def save_row():
    while True:
        MODEL.save_pretrained("model")
        yield


def checkpoint_row():
    trainer = _trainer()
    while True:
        trainer._save_checkpoint(MODEL, None)
        yield


def load_again_row():
    TOKENIZER.save_pretrained("tokenizer")
    while True:
        transformers.AutoTokenizer.from_pretrained("tokenizer")
        yield


def vocabulary_row():
    while True:
        TOKENIZER.get_vocab()
        yield


def slow_tokenizer_row():
    tokenizer = transformers.ByT5Tokenizer()
    while True:
        tokenizer.tokenize(TEXT)
        yield


def tokenize_row():
    while True:
        TOKENIZER(TEXT)
        yield


def detokenize_row():
    ids = [list(range(400))] * 9
    while True:
        TOKENIZER.batch_decode(ids)
        yield


def pad_row():
    samples = [{"input_ids": list(range(each))} for each in range(400, 464)]
    while True:
        transformers.DataCollatorWithPadding(TOKENIZER)(samples)
        yield


def features_row():
    processor, photo = transformers.ViTImageProcessor(), Image.new("RGB", (600, 600))
    while True:
        processor(photo)
        yield


def memory_metrics_row():
    def train():
        tracker.start()
        tracker.stop("train")

    tracker = TrainerMemoryTracker(skip_memory_metrics=False)
    while True:
        train()
        yield


def underflow_row():
    DebugUnderflowOverflow(MODEL)
    ids = torch.ones(1, 4).long()
    while True:
        MODEL(ids)
        yield


def load_tokenizer_row():
    TOKENIZER.backend_tokenizer.save("tokenizer.json")
    while True:
        tokenizers.Tokenizer.from_file("tokenizer.json")
        yield
