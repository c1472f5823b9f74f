"""Words the fixes for what only a whole run shows: a long start, unused GPUs, its end, and much evaluation."""

import math

from gpuwhy.model.account import Cycle

LONG_START = "do more work in each job, or start faster: keep weights on local NVMe, and cache compiled kernels"
UNUSED_GPUS = "request only the GPUs that the job uses, and do work that needs none in a job without them"
OUT_OF_MEMORY = "ask for more memory, or use fewer loader workers and a smaller prefetch_factor"
GROWING_MEMORY = "find what grows from step to step, such as a list of outputs or a cache; more memory only delays this"
# The advice aims to bring evaluation down to this share of the time.
_HARMLESS = 0.1


def less_evaluation(cycle: Cycle, settings: dict[str, str]) -> str:
    cost = "early stopping and the choice of the best checkpoint then get coarser"
    return f"{_less_often(cycle, settings)}, or on less data; {cost}"


def _less_often(cycle: Cycle, settings: dict[str, str]) -> str:
    """Words how to make evaluation rare enough to be harmless, by the job's own setting where that is known."""
    factor = max(math.ceil(cycle.seconds / cycle.training_seconds * (1 / _HARMLESS - 1)), 2)

    def raised(name: str) -> str:
        now = settings.get(name, "")
        return f"raise {name} from {now} to {factor * int(now)}" if now.isdecimal() else ""

    if settings.get("eval_strategy") == "steps" and (words := raised("eval_steps")):
        return f"{words} (with load_best_model_at_end, save_steps must stay a multiple of it) to evaluate less often"
    # Lightning refuses an interval that is longer than an epoch, unless it counts across epochs.
    if words := raised("val_check_interval"):
        return f"{words}, with check_val_every_n_epoch=None, to evaluate less often"
    if settings.get("val_check_interval") == "1.0" and (words := raised("check_val_every_n_epoch")):
        return f"{words} to evaluate less often"
    return f"evaluate only every {factor * round(cycle.steps):,} steps"
