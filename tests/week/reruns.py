"""Scores the search for slower jobs on made-up reruns in a history."""

import random
from dataclasses import replace

from gpuwhy.history.query import Query
from gpuwhy.history.store import Store
from gpuwhy.model.answer import Question
from gpuwhy.model.pace import FEWEST_RUNS
from tests.history.accounts import MIDNIGHT, made_up_account

RUNS_OF_A_NAME, PLANTED_SHARE = 20, 0.1


def score(folder, seed, names, varies_by, slower_by):
    """Gives the shares that are flagged of the planted slowdowns, and of the unchanged reruns.

    Every run counts from the first that has enough earlier ones, even if those include a planted one.
    """
    chance, accounts, planted = random.Random(seed), {}, {}
    for name in range(names):
        for run in range(RUNS_OF_A_NAME):
            is_planted = run >= FEWEST_RUNS and chance.random() < PLANTED_SHARE
            pace = chance.gauss(1, varies_by) * (1 - is_planted * chance.uniform(*slower_by))
            account = made_up_account(job := f"{name}-{run}", ended=MIDNIGHT + 3600 * run)
            accounts[job] = replace(account, name=str(name), timeline=[], counts={"steps": pace, "step_seconds": 1})
            planted |= {job: is_planted} if run >= FEWEST_RUNS else {}
    (store := Store(folder)).save(accounts, 0, 1e12)
    flagged = {each.id for each in store.answer(Query(asks=frozenset({Question.SLOWER}), limit=10**6)).slower}
    groups = ({job for job, each in planted.items() if each is wanted} for wanted in (True, False))
    return tuple(len(each & flagged) / len(each) for each in groups)
