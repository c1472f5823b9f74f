"""Fits a model in JAX, while a second thread reports its results."""

import json
import os
import threading
import urllib.request

import jax
import jax.numpy as jnp


class Results:
    def __init__(self):
        self._lock, self._rows, self._changed = threading.Lock(), [], threading.Event()
        threading.Thread(target=self._report, daemon=True).start()

    def add(self, **row):
        with self._lock:  # planted
            self._rows.append(row)
        self._changed.set()

    def _report(self):
        while self._changed.wait():
            with self._lock:
                self._changed.clear()
                for topic in ("metrics", "status"):
                    url = f"{os.environ['TRACKER_URL']}/{topic}"
                    urllib.request.urlopen(url, json.dumps(self._rows).encode()).close()
                self._rows.clear()


@jax.jit
def descend(weights):
    loss, grads = jax.value_and_grad(lambda each: jnp.sum(jnp.cos(each) ** 2))(weights)
    return weights - 0.01 * grads, loss


results, weights = Results(), jnp.ones(64)
for iteration in range(1_000_000):
    weights, loss = descend(weights)
    value = loss.item()
    results.add(iteration=iteration, loss=value)
