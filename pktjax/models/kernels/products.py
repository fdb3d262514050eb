"""How exactly a device computes: the factors of its matrix products, and the order of its sums."""

from contextlib import AbstractContextManager
from typing import Any, Literal

import jax
import jax.numpy as jnp

Precision = Literal["float32", "tf32", "bfloat16", "fast"]

_ROUNDED = "BF16_BF16_F32"
# JAX's own default multiplies float32 as tf32 on a recent GPU, and as bfloat16 on a TPU.
_IN_JAX = {"float32": "highest", "tf32": "tensorfloat32", "bfloat16": _ROUNDED, "fast": "default"}


def products_in(precision: Precision | None) -> AbstractContextManager[Any]:
    """An accelerator applies this to every product. A CPU ignores it, outside `product`.

    None keeps the mode that is set already, or else sets float32.
    """
    return jax.default_matmul_precision(_IN_JAX[precision] if precision else _mode())


def gpu_options(precision: Precision) -> dict[str, Any]:
    """What XLA is told when it compiles for a GPU, so that a seed gives one result."""
    # Choosing kernels by timing them would vary from run to run, and makes compiling slower.
    options = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
    # These reach sums that `read_rows` does not, as in `nn.Embed`. The first alone is very slow.
    in_order = "xla_gpu_deterministic_ops", "xla_gpu_enable_scatter_determinism_expander"
    options |= dict.fromkeys(in_order, precision != "fast")
    return options if jax.default_backend() == "gpu" else {}


def sums_in_any_order() -> bool:
    return _mode() == _IN_JAX["fast"]


def on_a_recent_gpu() -> bool:
    """Whether the device is an NVIDIA card from Ampere on, which has tf32, bfloat16 and Triton."""
    if jax.default_backend() != "gpu":
        return False
    major = getattr(jax.local_devices()[0], "compute_capability", "8.0").partition(".")[0]
    return major.isdigit() and int(major) >= 8


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """`left @ right` for two matrices."""
    if _mode() == _ROUNDED:
        return _rounded_product(left, right)
    return jnp.matmul(left, right, precision=_mode())


def _mode() -> str:
    return jax.default_matmul_precision.value or _IN_JAX["float32"]


@jax.custom_vjp
def _rounded_product(left: jax.Array, right: jax.Array) -> jax.Array:
    factors = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return jnp.matmul(*factors, preferred_element_type=jnp.float32)


def _backward(factors: tuple[jax.Array, jax.Array], d_result: jax.Array) -> tuple[jax.Array, ...]:
    return _rounded_product(d_result, factors[1].T), _rounded_product(factors[0].T, d_result)


_rounded_product.defvjp(lambda *factors: (_rounded_product(*factors), factors), _backward)
