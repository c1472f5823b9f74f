"""Each call of a function that the job itself has jitted is one made-up kernel."""

import functools

import jax
from jax._src.array import ArrayImpl
from jax._src.lib import xla_client

from made_up_cuda import Plan, attach
from made_up_cuda.stream import Call

QUEUE_SECONDS = 0.25
real_jit = jax.jit


def jit(function=None, **options):
    if function is None:
        return functools.partial(jit, **options)
    jitted = real_jit(function, **options)
    if getattr(function, "__module__", "").startswith(("jax", "optax")):
        return jitted
    return Call(jitted, lambda *arguments, **keywords: Plan(arguments, keywords, kernels=1))


def refuse_buffer(array, flags):
    """An array on a GPU lends no buffer, so NumPy calls its `__array__`, which waits."""
    raise BufferError("the array is on the made-up GPU")


def install():
    attach(QUEUE_SECONDS)
    jax.jit = jit
    # The name of the copy to the host differs between versions.
    copies = [each for each in vars(ArrayImpl) if each.endswith("_to_np_array_did_copy")]
    for name in (*copies, "block_until_ready"):
        setattr(ArrayImpl, name, Call(getattr(ArrayImpl, name)))
    ArrayImpl.__buffer__ = refuse_buffer
    xla_client.batched_block_until_ready = Call(xla_client.batched_block_until_ready)
