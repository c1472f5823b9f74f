"""Trains a small diffusion model in JAX."""

import checkpoints
import jax
import jax.numpy as jnp
import numpy as np


def step(params, key):
    key, subkey = jax.random.split(key)
    noise = jax.random.normal(subkey, (16, 16))
    loss, grads = jax.value_and_grad(lambda each: jnp.mean((jnp.tanh(noise @ each) - noise) ** 2))(params)
    return params - 0.01 * grads, key, loss


step = jax.jit(step)
frozen = {"text_encoder": np.random.rand(16_000, 1024)}
params, key = jnp.eye(16), jax.random.key(0)
for number in range(1, 400_000):
    params, key, loss = step(params, key)
    loss.block_until_ready()
    if number % 4 == 0:
        checkpoints.write("state.pkl", frozen | {"params": jax.device_get(params), "step": number})
