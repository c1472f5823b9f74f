"""Trains a bigram model in JAX on documents that are packed into rows."""

import itertools
import logging

import jax
import jax.numpy as jnp
import numpy as np
import optax

logging.basicConfig(level=logging.INFO)
LENGTH, ROWS = 32, 8


def documents():
    rng = np.random.default_rng(1)
    while True:
        yield from rng.integers(50, size=(100, 60)).tolist()


def packed(source, pool_size=900):
    while True:
        pool = list(itertools.islice(source, pool_size))
        tokens = sum(pool, [])  # noqa: RUF017  # planted
        yield np.array(tokens[: ROWS * LENGTH]).reshape(ROWS, LENGTH)


class Learner:
    def __init__(self):
        self.table = jnp.zeros((50, 50))
        self._update = jax.jit(jax.value_and_grad(self.loss))

    @staticmethod
    def loss(table, rows):
        return optax.softmax_cross_entropy_with_integer_labels(table[rows[:, :-1]], rows[:, 1:]).mean()

    def run(self, batches):
        for step, rows in enumerate(batches):
            loss, grads = self._update(self.table, rows)
            self.table -= grads
            logging.info("step %d loss %.3f", step, float(loss))


Learner().run(packed(documents()))
