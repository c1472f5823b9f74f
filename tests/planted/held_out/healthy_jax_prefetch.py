"""Trains in JAX, with batches from a thread, and waits for the GPU only to time its steps."""

import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np


def load(seed):
    return np.random.default_rng(seed).normal(size=(40_000, 16)).astype(np.float32)[:64]


@jax.jit
def train_step(params, batch):
    grads = jax.grad(lambda each: jnp.mean((batch @ each["w"] + each["b"] - batch) ** 2))(params)
    return jax.tree.map(lambda value, grad: value - 0.05 * grad, params, grads)


params, began = {"w": jnp.zeros((16, 16)), "b": jnp.zeros(16)}, time.time()
with ThreadPoolExecutor(1) as pool:
    pending = pool.submit(load, 0)
    for step in range(1, 500_000):
        batch, pending = pending.result(), pool.submit(load, step)
        params = train_step(params, batch)
        if step % 5 == 0:
            jax.block_until_ready(params)
            print(f"{(time.time() - began) / step:.3f} s a step")
