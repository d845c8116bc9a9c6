"""The few array operations that differ between NumPy and the array libraries of other devices."""

from typing import Any, TypeAlias

import array_api_compat
import numpy as np

Array: TypeAlias = Any  # a NumPy array, or any other array of the array API standard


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
        return np.asarray(array.detach().cpu())
    return np.from_dlpack(array, device="cpu").copy()  # which may be read-only


def like(array: Array, template: Array, dtype: str | None = None) -> Array:
    """Return `array` in the library and on the device of `template`, with its type unless one is named."""
    xp = namespace(template)
    target = template.dtype if dtype is None else getattr(xp, dtype)
    if xp is np:
        return to_host(array).astype(target, copy=False)
    if isinstance(array, np.ndarray):
        array = np.array(array)  # PyTorch takes neither negative strides nor read-only memory
    return xp.asarray(array, dtype=target, device=array_api_compat.device(template))


def cast(array: Array, dtype: str) -> Array:
    """Return `array` with the named type, uncopied if it has it."""
    return like(array, array, dtype)


def zeros(shape: tuple[int, ...], template: Array) -> Array:
    """Return zeros of the library, device and type of `template`."""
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
