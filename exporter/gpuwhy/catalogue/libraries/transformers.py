"""Hugging Face's Transformers, with its Trainer."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row, Scope
from gpuwhy.catalogue.setup import Setup
from gpuwhy.model import caveats

_DOCS = "https://huggingface.co/docs/transformers/"
_TOKENIZER = f"{_DOCS}main_classes/tokenizer"


def _rarer_saves(job: Setup) -> str:
    """Words how to save less often, by a whole factor, since load_best_model_at_end needs a multiple of eval_steps.

    save_only_model is no fix, since it loses the optimizer's state.
    """
    if job.settings.get("save_strategy") == "epoch":
        return (
            f"`save_strategy='epoch'` -> 'steps', with save_steps at {job.rarer} epochs' steps (with"
            f" load_best_model_at_end, eval_strategy must follow); {caveats.RARER_SAVES}"
        )
    change = job.rarer_by("save_steps") or f"multiply save_steps by {job.rarer}"
    return f"{change} in TrainingArguments; {caveats.RARER_SAVES}"


def _load_in_workers(job: Setup) -> str:
    unknown = f"prepare the data beforehand, or set dataloader_num_workers in TrainingArguments; {caveats.WORKERS}"
    return "" if job.number("num_workers") else job.more_workers("dataloader_num_workers") or unknown


def _larger_batches(job: Setup) -> str:
    lower = " and lower gradient_accumulation_steps by the same factor"
    lower = "" if job.number("gradient_accumulation_steps") == 1 else lower
    return f"raise per_device_train_batch_size{lower}, or set torch_compile=True; {caveats.TRY_FIRST}"


LIBRARY = Library(
    "transformers",
    (
        Row("data", call=r"transformers/(data/.*|.*(tokenization|processing|feature_extraction)_.*)"),
        Row("to_the_gpu", PlaceKind.COPY, call=r"transformers/trainer.py:_prepare_input"),
        Row("save", PlaceKind.SAVE, call=r"transformers/.*:(save_pretrained|save_model)"),
        Row(
            "checkpoint",
            PlaceKind.SAVE,
            call=r"transformers/trainer.py:_save_checkpoint",
            pattern=Pattern.CHECKPOINT,
            link=f"{_DOCS}main_classes/trainer#transformers.TrainingArguments",
            fix=_rarer_saves,
        ),
        Row(
            "load_again",
            call=r"transformers/.*:(from_pretrained|pipeline)",
            pattern=Pattern.HOST_COMPUTE,
            beats=("transformers.vocabulary",),
            link=_TOKENIZER,
            fix="call from_pretrained() once, before the loop, and reuse the result",
        ),
        Row(
            "load_tokenizer",
            line=r"\bTokenizer\.from_(file|str|pretrained)\(",
            pattern=Pattern.HOST_COMPUTE,
            link="https://huggingface.co/docs/tokenizers/api/tokenizer",
            fix="this parses the whole vocabulary: load the tokenizer once, before the loop, and reuse it",
        ),
        Row(
            "vocabulary",
            call=r"transformers/tokenization_\w+.py:(get_vocab|vocab|__len__|get_added_vocab)",
            link=_TOKENIZER,
            fix="this rebuilds or counts the vocabulary: fetch it, or its length, once before the loop",
        ),
        Row(
            "slow_tokenizer",
            call=r"transformers/tokenization_(utils|python).py:tokenize",
            beats=("transformers.tokenize", "transformers.vocabulary"),
            link=f"{_DOCS}fast_tokenizers",
            fix="this tokenizer is written in Python: load the fast one with AutoTokenizer, and tokenize the texts"
            " once, before training, in large batches; a few tokens can differ",
        ),
        Row(
            "tokenize",
            call=r"transformers/tokenization_utils_base.py:(__call__|encode|encode_plus|batch_encode_plus)"
            r"|tokenizers/implementations/.*:encode\w*",
            link=_TOKENIZER,
            fix="tokenize the texts once, before training, in large batches, and keep the ids in arrays, so that a"
            f" step only pads them; {caveats.RAM}",
        ),
        Row(
            "detokenize",
            call=r"transformers/tokenization_utils_base.py:(batch_)?decode",
            beats=("transformers.vocabulary",),
            link=_TOKENIZER,
            fix=lambda job: (
                f"if the text only shows progress, decode {job.rarer} times less often; otherwise decode a whole batch"
                " in one call, and only the new tokens, although pieces that are decoded apart can lose spaces"
            ),
        ),
        Row(
            "pad",
            call=r"transformers/tokenization_utils_base.py:pad",
            link=f"{_DOCS}main_classes/data_collator",
            fix="tokenizer.pad() goes through Python lists: keep each sample as a tensor, and pad in the collator with"
            " torch.nn.utils.rnn.pad_sequence, giving it the tokenizer's pad_token_id (-100 for labels) and"
            " padding_side; build the attention mask too",
        ),
        Row(
            "features",
            call=r"transformers/(image_processing_\w+.py|models/\w+/feature_extraction_\w+.py):__call__",
            beats=("pillow.resample", "torchvision.resize"),
            link=f"{_DOCS}image_processors",
            fix="run the processor once, before training, and store its output; if the input is augmented first, give"
            " it whole batches, with device='cuda' where it takes that, which changes the values slightly",
        ),
        Row(
            "underflow",
            call=r"transformers/debug_utils.py:.*",
            pattern=Pattern.DEBUGGING,
            link=f"{_DOCS}debugging",
            fix="take debug='underflow_overflow' out of TrainingArguments, or remove DebugUnderflowOverflow",
        ),
        Row(
            "memory_metrics",
            call=r"transformers/trainer_utils.py:(start|stop|peak_monitor_func)",
            pattern=Pattern.DEBUGGING,
            beats=("psutil.any",),
            link=f"{_DOCS}main_classes/trainer#transformers.TrainingArguments",
            fix="`skip_memory_metrics=False` -> True in TrainingArguments",
        ),
    ),
    does=PlaceKind.MODEL,
    scopes={
        Scope.STEP: r"transformers/trainer.py:(training|prediction)_step",
        Scope.TRAINING: r"transformers/trainer.py:_inner_training_loop",
        Scope.EVALUATING: r"transformers/trainer.*:evaluate",
    },
    shown_by=r"transformers/trainer.py:.*",
    link=f"{_DOCS}main_classes/trainer#transformers.TrainingArguments",
    fixes={
        Pattern.LAUNCH_OVERHEAD: _larger_batches,
        Pattern.LOADING_IN_MAIN: _load_in_workers,
        Pattern.HOST_SYNC: "keep values that are only logged on the GPU with .detach(), and fetch them in one call"
        " every logging_steps",
        Pattern.ALLOCATOR_CHURN: "unset torch_empty_cache_steps, and take empty_cache() out of the callbacks; if VRAM"
        " then runs out, use smaller batches with more gradient_accumulation_steps",
        Pattern.COMPILING: "pad the batches to a few fixed lengths (pad_to_multiple_of in the data collator)",
        Pattern.FEW_WORKERS: lambda job: (
            job.more_workers("dataloader_num_workers")
            or f"raise dataloader_num_workers in TrainingArguments; {caveats.WORKERS}"
        ),
        Pattern.WORKER_RESTARTS: lambda job: (
            ""
            if job.settings.get("persistent_workers") == "True"
            else f"set dataloader_persistent_workers=True in TrainingArguments; {caveats.KEPT_WORKERS}"
        ),
        Pattern.PAGEABLE_COPIES: "leave dataloader_pin_memory on, and pin the tensors that your own code copies",
    },
)
