"""Anderson mixing: extrapolation of a slow fixed-point iteration from its last few steps."""

import numpy as np


class Anderson:
    """Proposes the next point of x ← g(x). The caller judges each proposal, and calls `reset` after a bad one."""

    def __init__(self, depth: int = 6) -> None:
        self.depth = depth
        self.reset()

    def reset(self) -> None:
        """Forget the steps so far."""
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._count = 0

    def propose(self, x: np.ndarray, image: np.ndarray) -> np.ndarray:
        """Return the next point, given `x` and ``image = g(x)``. With no history, that is `image` itself."""
        flat = image.ravel()
        residual = flat - x.ravel()
        last, self._last = self._last, (flat, residual)
        if last is None:
            return image
        if self._count == 0:
            self._images, self._residuals = np.empty((2, self.depth, flat.size), flat.dtype)
        slot, self._count = self._count % self.depth, self._count + 1
        self._images[slot], self._residuals[slot] = flat - last[0], residual - last[1]
        changes = self._residuals[: self._count]
        gram = (changes @ changes.T).astype(np.float64)
        # A relative ridge, at the precision of the products, keeps nearly parallel steps from cancelling wildly.
        gram[np.diag_indices_from(gram)] *= 1 + 10 * np.finfo(flat.dtype).eps
        mix = np.linalg.lstsq(gram, changes @ residual, rcond=1e-14)[0].astype(flat.dtype)
        return np.asarray(flat - mix @ self._images[: self._count]).reshape(image.shape)
