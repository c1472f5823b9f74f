"""Trains a value function in JAX, with advantages that are estimated on the host."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

HORIZON = 60_000
optimizer = optax.sgd(1e-3)


def advantages_of(rewards, values, gamma=0.99, decay=0.95):
    result, last = np.zeros(HORIZON, np.float32), 0.0
    for t in reversed(range(HORIZON - 1)):  # planted
        delta = rewards[t] + gamma * values[t + 1] - values[t]  # planted
        result[t] = last = delta + gamma * decay * last  # planted
    return result


@partial(jax.jit, static_argnames="clip")
def improve(params, state, observations, returns, clip):
    grads = jax.grad(lambda each: jnp.mean((observations @ each - returns) ** 2))(params)
    updates, state = optimizer.update(jnp.clip(grads, -clip, clip), state)
    params = optax.apply_updates(params, updates)
    return params, state, observations @ params


def main():
    observations, rewards = jnp.asarray(np.random.rand(HORIZON, 2)), np.random.rand(HORIZON)
    params, returns = jnp.zeros(2), np.zeros(HORIZON, np.float32)
    state = optimizer.init(params)
    for _ in range(100_000):
        params, state, values = improve(params, state, observations, returns, clip=0.5)
        values = np.asarray(values)
        returns = values + advantages_of(rewards, values)


main()
