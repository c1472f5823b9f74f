"""What the callbacks wrap, with made-up frameworks for the cases that the real ones do not bring about."""

import pickle
from types import SimpleNamespace

import pytest

from gpuwhy import client


class Loop:
    def _on_before_fetch(self):
        pass

    def _on_after_fetch(self):
        pass

    def on_run_start(self, tick):
        tick()
        self._on_before_fetch()
        tick()
        self._on_after_fetch()


class Trainer:
    def __init__(self, loop):
        self.fit_loop = SimpleNamespace(epoch_loop=loop)

    def save_checkpoint(self, save):
        return 1 / save


def started(trainer):
    callback = client._Lightning(client.Reporter("@gpuwhy-test-nobody"))
    callback.on_train_start(trainer)
    return callback


def seconds(callback, phase):
    return callback.reporter._phases[client.PHASES.index(phase)]


def test_a_fetch_ahead_at_the_start_of_an_epoch_counts_once(monkeypatch):
    ticks, loop = [], Loop()
    monkeypatch.setattr(client, "monotonic", lambda: len(ticks))
    callback = started(Trainer(loop))
    loop.on_run_start(lambda: ticks.append(1))
    assert seconds(callback, "data_wait") == 2


def test_a_version_whose_fetch_cannot_be_timed_reports_no_data_wait():
    loop = SimpleNamespace(on_run_start=lambda: None, _on_before_fetch=lambda: None)
    callback = started(Trainer(loop))
    loop.on_run_start()
    callback.on_train_batch_end(None, None, None, [])
    assert seconds(callback, "data_wait") == -1
    callback.on_train_end()


def test_a_save_that_fails_raises_its_own_error_and_ends_the_state():
    trainer = Trainer(Loop())
    callback = started(trainer)
    with pytest.raises(ZeroDivisionError):
        trainer.save_checkpoint(save=0)
    assert (callback.reporter._state, seconds(callback, "checkpoint") >= 0) == (client.RUNNING, True)
    callback.on_train_end()


@pytest.mark.parametrize("order", [1, -1])
def test_two_callbacks_leave_the_trainer_as_it_was_in_either_order(order):
    trainer = Trainer(Loop())
    trainer.save_checkpoint = print
    before = dict(vars(trainer))
    for callback in [started(trainer), started(trainer)][::order]:
        callback.on_exception()
    assert (vars(trainer), vars(trainer.fit_loop.epoch_loop)) == (before, {})


def test_a_trainer_that_is_pickled_while_it_trains_comes_back_plain():
    trainer = Trainer(Loop())
    trainer.callback = started(trainer)
    copied = pickle.loads(pickle.dumps(trainer))
    assert copied.save_checkpoint(2) == 0.5
    assert seconds(copied.callback, "checkpoint") == -1
