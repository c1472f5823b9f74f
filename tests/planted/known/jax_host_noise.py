"""Trains a denoiser in JAX."""

import jax
import jax.numpy as jnp
import numpy as np

rng = np.random.default_rng(0)
clean = rng.random((2048, 2048), dtype=np.float32)


def corrupt(images, sigma):
    return images + sigma * rng.standard_normal(images.shape, dtype=np.float32)  # planted


def loss_fn(weights, noisy, target):
    return jnp.mean((jnp.tanh(noisy @ weights[0]) @ weights[1] - target) ** 2)


@jax.jit
def update(weights, noisy, target):
    loss, grads = jax.value_and_grad(loss_fn)(weights, noisy, target)
    return jax.tree.map(lambda weight, grad: weight - 0.01 * grad, weights, grads), loss


weights = [jnp.eye(32), jnp.eye(32)]
for step in range(100_000):
    noisy = corrupt(clean, 0.1)
    weights, loss = update(weights, noisy[:32, :32], clean[:32, :32])
    print(step, float(loss))
