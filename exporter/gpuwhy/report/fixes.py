"""Words the fix for a pattern in terms of the job's framework. `model/pattern.py` has the fixes for any other job."""

from gpuwhy.diagnosis.evidence import InCall
from gpuwhy.diagnosis.finding import Finding
from gpuwhy.diagnosis.verdict import Verdict
from gpuwhy.model import caveats
from gpuwhy.model.pattern import Framework, Pattern

_JAX_COPIES = "call jax.device_put on the next batch while this one computes, and do not refill a batch in flight"
_BY_FRAMEWORK = {
    Framework.TRAINER: {
        Pattern.LAUNCH_OVERHEAD: "raise per_device_train_batch_size and lower gradient_accumulation_steps by the same"
        f" factor, or set torch_compile=True; {caveats.TRY_FIRST}",
        Pattern.LOADING_IN_MAIN: "prepare the data beforehand, or set dataloader_num_workers in TrainingArguments;"
        f" {caveats.WORKERS}",
        Pattern.HOST_SYNC: "keep values that are only logged on the GPU with .detach(),"
        " and fetch them in one call every logging_steps",
        Pattern.ALLOCATOR_CHURN: "unset torch_empty_cache_steps, and take empty_cache() out of the callbacks;"
        " if VRAM then runs out, use smaller batches with more gradient_accumulation_steps",
        Pattern.COMPILING: "pad the batches to a few fixed lengths (pad_to_multiple_of in the data collator)",
        Pattern.FEW_WORKERS: f"raise dataloader_num_workers in TrainingArguments; {caveats.WORKERS}",
        Pattern.WORKER_RESTARTS: f"set dataloader_persistent_workers=True in TrainingArguments; {caveats.KEPT_WORKERS}",
        # load_best_model_at_end needs a multiple of eval_steps. After save_only_model, the optimizer's state is lost.
        Pattern.CHECKPOINT: f"double save_steps in TrainingArguments; {caveats.RARER_SAVES}",
        Pattern.PAGEABLE_COPIES: "leave dataloader_pin_memory on, and pin the tensors that your own code copies",
    },
    Framework.LIGHTNING: {
        Pattern.HOST_SYNC: "give self.log the tensors themselves, without .item(), and raise log_every_n_steps",
        # ModelCheckpoint refuses a second interval. AsyncCheckpointIO copies the state in VRAM, or else mixes steps.
        Pattern.CHECKPOINT: "raise the one interval that ModelCheckpoint has (every_n_train_steps, every_n_epochs or"
        f" train_time_interval); {caveats.RARER_SAVES}",
    },
    Framework.JAX: {
        Pattern.LAUNCH_OVERHEAD: "put the whole step under one jax.jit, and its inner loops under jax.lax.scan;"
        " its Python code, such as NumPy's random numbers, then runs only once",
        Pattern.HOST_SYNC: "compute these values inside the jitted step, and fetch them with one jax.device_get",
        Pattern.COMPILING: "call jax.jit once, outside the loop, and keep shapes and static arguments fixed;"
        " JAX_LOG_COMPILES=1 shows what triggers it",
        Pattern.ALLOCATOR_CHURN: "leave XLA_PYTHON_CLIENT_ALLOCATOR unset, so that JAX keeps its pool of VRAM;"
        " a job that barely fits, or shares its GPU, can then run out",
        Pattern.HOST_COMPUTE: "move this work into another process, or into the jitted step with jax.numpy,"
        " which by default computes in float32",
        Pattern.CHECKPOINT: "save with Orbax's AsyncCheckpointer, and call wait_until_finished() before the job ends;"
        " the code that resumes must use Orbax too",
        Pattern.PAGEABLE_COPIES: _JAX_COPIES,
        Pattern.SERIAL_COPIES: _JAX_COPIES,
    },
    Framework.SERVER: {
        Pattern.HOST_SYNC: "fetch the results of a whole batch in one call, not one by one",
        Pattern.GARBAGE_COLLECTION: "run this call on a timer, outside the request path, and gc.freeze() after loading",
        Pattern.ALLOCATOR_CHURN: "do not free cached VRAM between requests; if nothing does, or VRAM then runs out,"
        " lower the batch limit",
        Pattern.COMPILING: "warm the server up on a few fixed shapes, pad requests to those, and mask the padding",
        Pattern.HOST_COMPUTE: "move this work out of the thread that drives the GPU, into another process",
    },
}
_WITH_A_DATA_LOADER = {
    Pattern.LOADING_IN_MAIN: f"load the data in worker processes (DataLoader num_workers); {caveats.WORKERS}",
    Pattern.FEW_WORKERS: f"add DataLoader workers (num_workers); {caveats.WORKERS}",
    Pattern.WORKER_RESTARTS: f"keep the workers (persistent_workers=True); {caveats.KEPT_WORKERS}",
    Pattern.PAGEABLE_COPIES: "give the DataLoader pin_memory=True; use non_blocking=True only for copies to the GPU",
}
# These apply if the verdict shows the line of code. The patterns' own fixes must send the user to look for it.
_AT_THE_LINE = {
    Pattern.GARBAGE_COLLECTION: "run this call rarely, and check that memory does not grow;"
    " gc.freeze() after loading makes it cheaper",
    Pattern.SLEEP: "remove this sleep from the loop, unless it polls or keeps to a rate limit",
    Pattern.LOCK: "start the work that this line waits for one step earlier",
    Pattern.ALLOCATOR_CHURN: "take this call out of the loop; if VRAM then runs out,"
    " use smaller batches with gradient accumulation",
}


def fitting_fix(verdict: Verdict, finding: Finding) -> str:
    """Returns the fix that fits the job's framework, loader or known line, or "" if the pattern's own is best."""
    pipeline = verdict.pipeline
    if not finding.pattern or not pipeline:
        return ""
    framework = Framework.SERVER if verdict.serves else pipeline.job.stacks.framework if pipeline.job.stacks else None
    # A trainer's settings do not reach a checkpoint that the job's own code saves.
    saves_by_itself = any(isinstance(each, InCall) and each.call.library == "torch" for each in finding.evidence)
    if finding.pattern is Pattern.CHECKPOINT and saves_by_itself:
        framework = None
    tables = (
        _BY_FRAMEWORK.get(framework, {}) if framework else {},
        _WITH_A_DATA_LOADER if pipeline.has_data_loader and framework is not Framework.SERVER else {},
        _AT_THE_LINE if finding.code else {},
    )
    return next((table[finding.pattern] for table in tables if finding.pattern in table), "")
