"""JAX, with Flax and Orbax."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row

_COPIES = "call jax.device_put on the next batch while this one computes, and do not refill a batch in flight"
LIBRARY = Library(
    "jax",
    (
        Row("tensors", PlaceKind.TENSORS, line=r"(?<![.\w])(jnp|jax|lax)\."),
        Row("block", PlaceKind.SYNC, line=r"\.block_until_ready\(\)"),
        Row("fetch", PlaceKind.SYNC, call=r"jax/_src/(array.py:\w*_value|api.py:(block_until_ready|device_get))"),
        Row("to_the_gpu", PlaceKind.COPY, call=r"jax/_src/api.py:device_put"),
        Row(
            "compile",
            PlaceKind.COMPILE,
            call=r"jax/_src/((compiler|interpreters/mlir).py:.*|.*:(trace_to_jaxpr\w*|_create_pjit_jaxpr"
            r"|lower_sharding_computation))",
        ),
        Row(
            "save",
            PlaceKind.SAVE,
            call=r"orbax/.*:(save\w*|wait_until_finished)|flax/(serialization.py:to_bytes"
            r"|training/checkpoints.py:save\w*)",
        ),
        Row(
            "restore",
            PlaceKind.FILES,
            call=r"orbax/.*:(restore|load_\w+)|flax/(serialization.py:from_bytes|training/checkpoints.py:restore\w*)",
            beats=("python.queue",),
        ),
    ),
    packages=("jax", "jaxlib", "flax", "optax", "equinox"),
    does=PlaceKind.MODEL,
    shown_by="jax/.*",
    link="https://docs.jax.dev/en/latest/jit-compilation.html",
    fixes={
        Pattern.LAUNCH_OVERHEAD: "put the whole step under one jax.jit, and its inner loops under jax.lax.scan; its"
        " Python code, such as NumPy's random numbers, then runs only once",
        Pattern.HOST_SYNC: "compute these values inside the jitted step, and fetch them with one jax.device_get",
        Pattern.COMPILING: "call jax.jit once, outside the loop, and keep shapes and static arguments fixed;"
        " JAX_LOG_COMPILES=1 shows what triggers it",
        Pattern.ALLOCATOR_CHURN: "leave XLA_PYTHON_CLIENT_ALLOCATOR unset, so that JAX keeps its pool of VRAM; a job"
        " that barely fits, or shares its GPU, can then run out",
        Pattern.HOST_COMPUTE: "move this work into another process, or into the jitted step with jax.numpy, which by"
        " default computes in float32",
        Pattern.CHECKPOINT: "save with Orbax's AsyncCheckpointer, and call wait_until_finished() before the job ends;"
        " the code that resumes must use Orbax too",
        Pattern.PAGEABLE_COPIES: _COPIES,
        Pattern.SERIAL_COPIES: _COPIES,
    },
)
