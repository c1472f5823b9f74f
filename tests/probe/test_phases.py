"""What the probe sees of a loop, and what the job's account and report make of it."""

import pytest
from pytest import approx

from gpuwhy.cli.report_text import as_text
from gpuwhy.client import Reporter
from gpuwhy.history.documents import as_json
from gpuwhy.model.answer import Answer
from gpuwhy.report.accounts import reports
from tests.probe.story import Pass

TRAINING, VALIDATION = [], []


def text_of(account):
    return " ".join(as_text(reports(Answer(jobs=[account]))).split())


def after_eval(story):
    story.probe.may_evaluate(story.now)
    story.passes(6)


def in_a_block_without_gradients(story):
    story.block("evaluate", 6)


def in_many_short_blocks(story):
    for _ in range(120):
        story.block("predict", 0.05)


def after_eval_and_in_a_block(story):
    story.block("evaluate", 0)
    story.probe.set_mode(False)
    story.block("evaluate", 6)
    story.probe.set_mode(True)


def without_gradients(story):
    story.batches(Pass(TRAINING), 60, with_gradients=False)


def on_another_loader(story):
    story.batches(loader := Pass(VALIDATION), 60)
    story.probe.ran_out(loader)


def on_a_part_of_another_loader(story):
    story.batches(Pass(VALIDATION), 60)


def on_the_training_data(story):
    story.probe.may_evaluate(story.now)
    story.batches(loader := Pass(TRAINING), 60)
    story.probe.ran_out(loader)


@pytest.mark.parametrize(
    "evaluate",
    [
        after_eval,
        in_a_block_without_gradients,
        in_many_short_blocks,
        after_eval_and_in_a_block,
        without_gradients,
        on_another_loader,
        on_a_part_of_another_loader,
        on_the_training_data,
    ],
)
@pytest.mark.parametrize("has_a_loader", [True, False])
def test_a_plain_loops_evaluations_are_told_from_its_training(story, evaluate, has_a_loader):
    story.passes(2.9)
    for _ in range(3):
        story.steps(30, loader=has_a_loader and Pass(TRAINING))
        story.pause("checkpointing", 1)
        evaluate(story)
    story.steps(10, loader=has_a_loader and Pass(TRAINING))
    account = as_json(story.account())
    assert account["phase_seconds"] == approx(
        {"starting": 3, "training": 9.9, "evaluating": 18, "saving": 3, "other": 0}, abs=0.11
    )
    assert (account["counts"]["steps"], account["counts"].get("samples", 0)) == (100, 800 * has_a_loader)
    assert {name: (it["count"], it["steps"]) for name, it in account["cycles"].items()} == {
        "evaluating": (3, 30),
        "saving": (3, 30),
    }


def a_teacher_is_set_to_eval(story, number):
    story.probe.may_evaluate(story.now)
    story.steps(1, 0.05 + number % 3 * 0.03, Pass(TRAINING))


def a_new_data_set_comes(story, number):
    story.steps(1, loader=Pass([number]))


def two_optimizers_take_turns(story, _):
    story.steps(1, loader=Pass(TRAINING), optimizers=("generator", "discriminator"))


def a_teacher_runs_and_is_slow_at_times(story, number):
    story.block("teacher", 2 if number % 10 == 9 else 0.05)
    story.steps(1, loader=Pass(TRAINING))


def a_rollout_feeds_ten_steps(story, number):
    if number % 10 == 0:
        story.block("rollout", 3)
    story.steps(1, loader=Pass(TRAINING))


def the_weights_are_averaged_before_a_slow_log(story, number):
    if number % 10 == 9:
        story.block("average", 0.01)
        story.passes(2)
    story.steps(1, loader=Pass(TRAINING))


def each_part_of_every_tenth_step_is_measured(story, number):
    for _ in range(4):
        story.block("accuracy", 0.01) if number % 10 == 9 else story.passes(0.001)
        story.passes(0.03)
    story.steps(1, 0, Pass(TRAINING))


def a_log_is_written_and_is_slow_at_times(story, number):
    story.write("log", 2 if number % 10 == 9 else 0.01)
    story.steps(1, loader=Pass(TRAINING))


def a_short_log_is_written_at_times(story, number):
    if number % 10 == 9:
        story.write("log", 0.01)
    story.steps(1, loader=Pass(TRAINING))


@pytest.mark.parametrize(
    "step",
    [
        a_teacher_is_set_to_eval,
        a_new_data_set_comes,
        two_optimizers_take_turns,
        a_teacher_runs_and_is_slow_at_times,
        a_rollout_feeds_ten_steps,
        the_weights_are_averaged_before_a_slow_log,
        each_part_of_every_tenth_step_is_measured,
        a_log_is_written_and_is_slow_at_times,
        a_short_log_is_written_at_times,
    ],
)
def test_the_routine_of_the_steps_is_training(story, step):
    for number in range(100):
        step(story, number)
    account = story.account()
    assert (account.counts["steps"], account.counts["samples"], account.cycles) == (100, 800, {})
    assert (account.phases["evaluating"], account.phases["saving"]) == (0, 0)


def seconds_of(story):
    phases = story.account().phases
    return approx([phases[each] for each in ("training", "evaluating", "saving")], abs=0.11)


def test_the_rollout_after_an_evaluation_and_a_save_is_training(story):
    for _ in range(3):
        story.block("rollout", 1)
        story.steps(30)
        story.block("evaluate", 4)
        story.pause("checkpointing", 2)
    assert seconds_of(story) == [10.9, 12, 6]


@pytest.mark.parametrize("saving", [0, 1])
def test_a_long_step_after_train_is_training(story, saving):
    story.steps(30)
    story.probe.set_mode(False)
    story.passes(4)
    if saving:
        story.pause("checkpointing", saving)
    story.probe.set_mode(True)
    story.steps(1, 3)
    assert seconds_of(story) == [5.9, 4, saving]


def test_writes_in_any_format_and_what_lies_between_them_are_saving(story):
    for _ in range(3):
        story.steps(30)
        after_eval(story)
        story.write("checkpoint", 0.25)
        story.passes(2)
        story.write("checkpoint", 0.25)
    assert seconds_of(story) == [8.9, 18, 7.5]


@pytest.mark.parametrize("evaluate", [after_eval, in_a_block_without_gradients])
def test_an_evaluation_right_after_the_first_step_counts(story, evaluate):
    story.steps(1)
    evaluate(story)
    story.steps(30)
    assert seconds_of(story) == [3, 6, 0]


def test_a_slow_second_step_is_no_evaluation_where_every_step_calls_eval(story):
    for seconds in (0.1, 5, *[0.1] * 20):
        story.probe.set_mode(False)
        story.steps(1, seconds)
    assert seconds_of(story) == [7, 0, 0]


def test_a_break_between_two_stages_is_no_training_but_a_wait_for_data_is(story):
    story.steps(50, loader=(loader := Pass(TRAINING)))
    story.passes(20)
    story.steps(1, loader=loader)
    began = story.now
    story.passes(20)
    story.probe.fetched(loader, began, 8, True)
    story.steps(9)
    phases = story.account().phases
    assert (phases["training"], phases["other"]) == approx((26, 20), abs=0.2)


def test_the_upload_after_a_save_is_saving_and_the_work_after_the_last_evaluation_is_not_evaluating(story):
    story.steps(30)
    story.pause("checkpointing", 1)
    story.passes(5)
    story.steps(10)
    story.batches(Pass(VALIDATION), 41, with_gradients=False)
    story.passes(9.9)
    phases = story.account().phases
    assert [phases[each] for each in ("training", "saving", "evaluating", "other")] == approx([3.9, 6, 4, 10], abs=0.11)


def test_a_job_that_is_killed_while_it_evaluates_keeps_that_time(story):
    story.steps(20)
    story.probe.may_evaluate(story.now)
    story.passes(30)
    assert story.account("signal").phases["evaluating"] == approx(30, abs=0.3)


def test_the_probes_silence_is_no_sign_of_a_hang(story):
    story.steps(50)
    assert story.snapshot.facts.gpus[0].work.reports
    story.passes(40)
    assert story.snapshot.facts.gpus[0].work.reports == ()


def test_the_time_after_the_last_step_does_not_lower_the_pace(story):
    story.steps(200)
    story.passes(90)
    assert "10.00 steps a second" in text_of(story.account())


def test_the_jobs_own_client_counts_the_work_once(story, cleanup):
    own = cleanup.enter_context(Reporter("/none"))
    for _ in range(20):
        story.steps(3)
        own.step(tokens=100)
    own.close()
    story.passes(40)
    account = story.account()
    assert (account.counts["steps"], account.counts["tokens"], account.reporters) == (20, 2000, 1)
    assert account.counts["training_seconds"] == approx(5.9)


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"eval_strategy": "steps", "eval_steps": 20}, "raise eval_steps from 20 to 360 (with load_best_model_at_end"),
        ({"val_check_interval": 20}, "raise val_check_interval from 20 to 360, with check_val_every_n_epoch=None"),
        ({"val_check_interval": 1.0, "check_val_every_n_epoch": 1}, "raise check_val_every_n_epoch from 1 to 18"),
        ({"eval_strategy": "epoch", "eval_steps": 500}, "evaluate only every 360 steps"),
    ],
)
def test_much_evaluation_gets_advice_although_the_gpu_is_busy(story, settings, advice):
    story.probe.note(**settings)
    for _ in range(6):
        story.steps(20)
        story.pause("evaluating", 3.99)
    story.steps(1)
    text = text_of(story.account())
    assert "By phase: training 33%, evaluating 66%." in text
    assert "Evaluation (24 s, 66%; up to 3.2 times faster without it, or 25 s less)" in text
    assert advice in text
    assert "Nothing:" not in text


def test_only_numbers_and_words_leave_the_job(story):
    story.probe.note(batch_size=8, pin_memory=True, torch="2.13.0+cpu", path="/home/ann", both="a\nb=c", other=object())
    story.steps(10)
    assert story.account().settings == {
        "autocast": "off",
        "batch_size": "8",
        "pin_memory": "True",
        "torch": "2.13.0+cpu",
    }


@pytest.mark.parametrize(
    ("seconds_of_a_step", "trend"),
    [(lambda at: 0.1, 1), (lambda at: 0.1 + at / 300, 0.53), (lambda at: 0.3 if 20 < at < 40 else 0.1, None)],
    ids=["steady", "slows down", "wavers"],
)
def test_the_trend_is_that_of_the_steps(story, seconds_of_a_step, trend):
    while story.now < 60:
        story.steps(1, seconds_of_a_step(story.now))
    account = story.account()
    assert as_json(account)["trend_ratio"] == (trend and approx(trend, abs=0.05))
    assert ("It slowed down" in text_of(account)) == (trend == 0.53)
