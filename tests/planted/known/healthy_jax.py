"""Fits a regression in JAX. The next batch is drawn while the last step still runs."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

optimizer = optax.adam(1e-3)
rng = np.random.default_rng(0)


def next_batch():
    pool = rng.standard_normal((60_000, 32), dtype=np.float32)
    return pool[:64], pool[:64].sum(axis=1)


@jax.jit
def train_step(params, state, inputs, targets):
    loss, grads = jax.value_and_grad(lambda each: jnp.mean((inputs @ each - targets) ** 2))(params)
    updates, state = optimizer.update(grads, state)
    return optax.apply_updates(params, updates), state, loss


params = jnp.zeros(32)
state, batch = optimizer.init(params), next_batch()
for step in range(100_000):
    params, state, loss = train_step(params, state, *batch)
    batch = next_batch()
    print(step, np.asarray(loss))
