"""The few array operations that differ between NumPy and the array libraries of other devices."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeAlias

import array_api_compat
import numpy as np

from loadstone.errors import InputError

Array: TypeAlias = Any  # a NumPy array, or any other array of the array API standard

_PROBE_SIDE = 256  # large enough for a GPU to pick its tensor cores


def namespace(array: Array) -> Any:
    """Return the array API namespace of `array`."""
    return np if isinstance(array, np.ndarray | np.generic) else array_api_compat.array_namespace(array)


def to_host(array: Array) -> np.ndarray:
    """Return `array` as a NumPy array, copied from its device if need be."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(array)
    if array_api_compat.is_cupy_array(array):
        return np.asarray(array.get())
    if array_api_compat.is_torch_array(array):
        return np.asarray(array.detach().cpu().numpy())
    return np.from_dlpack(array, device="cpu").copy()  # which may be read-only


def on_host(values: Any) -> Any:
    """Return a device's array as a NumPy array, and anything else as it is. No GPU library converts implicitly."""
    is_foreign = array_api_compat.is_array_api_obj(values) and namespace(values) is not np
    return to_host(values) if is_foreign and hasattr(values, "__dlpack__") else values


def like(array: Array, template: Array, dtype: str | None = None) -> Array:
    """Return `array` in the library and on the device of `template`, with its type unless one is named."""
    if isinstance(template, np.ndarray | np.generic):
        return to_host(array).astype(dtype or template.dtype, copy=False)
    if isinstance(array, np.ndarray):
        array = np.require(
            array, requirements=("C", "W")
        )  # PyTorch takes neither negative strides nor read-only memory
    xp = namespace(template)
    with working_on(template):
        target = template.dtype if dtype is None else getattr(xp, dtype)
        return xp.asarray(array, dtype=target, device=array_api_compat.device(template))


def working_on(template: Array) -> AbstractContextManager[None]:
    """Return the context for any arithmetic on the device of `template`, in whichever thread.

    CuPy computes on each thread's current device, wherever its arrays are. A device that runs out of memory
    raises `InputError`.
    """
    return nullcontext() if isinstance(template, np.ndarray) else _on_device(template)


@contextmanager
def _on_device(template: Array) -> Iterator[None]:
    try:
        with template.device if array_api_compat.is_cupy_array(template) else nullcontext():
            yield
    except (MemoryError, RuntimeError) as error:
        if type(error).__name__ != "OutOfMemoryError":  # CuPy's is a MemoryError, and PyTorch's a RuntimeError
            raise
        raise InputError(
            f"The GPU ran out of memory ({str(error)[:200]}). Use fewer features (--top), or work on the CPU."
        ) from None


def product_type(template: Array, dtype: str) -> str:
    """Return `dtype`, or float64 if the device of `template` would multiply float32 matrices with fewer digits.

    TF32 keeps 10 bits of 23, and a fit then ends far short. Each library has several switches for it and for
    bfloat16, and they are the caller's. So one product shows what they come to.
    """
    if dtype != "float32" or isinstance(template, np.ndarray):
        return dtype
    with working_on(template):
        probe = like(np.eye(_PROBE_SIDE) * (1 + 2**-22), template, dtype)
        return dtype if float((probe @ probe)[0, 0]) == 1 + 2**-21 else "float64"


def cast(array: Array, dtype: str) -> Array:
    """Return `array` with the named type, uncopied if it has it."""
    return like(array, array, dtype)


def zeros(shape: tuple[int, ...], template: Array) -> Array:
    """Return zeros of the library, device and type of `template`."""
    with working_on(template):
        return namespace(template).zeros(shape, dtype=template.dtype, device=array_api_compat.device(template))


def is_single(array: Array) -> bool:
    """Tell whether `array` is float32."""
    return bool(array.dtype == namespace(array).float32)


def sum_of_squares(values: Array, axis: int, weights: Array | None = None) -> Array:
    """Return the sums of squares of a matrix along `axis`, with a weight for each term."""
    xp = namespace(values)
    if xp is np and weights is None:
        return np.einsum("ij,ij->j" if axis == 0 else "ij,ij->i", values, values)
    if (
        xp is np and weights is not None and values.dtype == np.float64
    ):  # no temporary; in float32, BLAS's sums keep more digits
        return np.einsum("ij,ij,i->j" if axis == 0 else "ij,ij,j->i", values, values, weights)
    squares = values * values
    return xp.sum(squares, axis=axis) if weights is None else weights @ squares if axis == 0 else squares @ weights


def part(array: Array, span: slice, axis: int = 0) -> Array:
    """Return a slice of `array` along its first or second axis."""
    return array[span, ...] if axis == 0 else array[:, span]
