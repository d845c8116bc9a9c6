"""Limited-memory BFGS directions, in the matrix form of Byrd, Nocedal and Schnabel (1994)."""

from collections.abc import Callable

import numpy as np

from loadstone.numerics.devices import Array, like, namespace, to_host, zeros


class History:
    """The last `memory` steps s and changes of gradient y, for vectors like `template`. They stay on its device."""

    def __init__(self, memory: int, template: Array) -> None:
        self.memory = memory
        self.steps = self.changes = zeros((0, template.shape[0]), template)  # oldest first
        self.inverse = np.zeros((0, 0))  # of the triangle of sᵢ·yⱼ with i no later than j

    def __len__(self) -> int:
        return len(self.inverse)

    def add(self, step: Array, change: Array) -> None:
        """Remember a pair, unless it shows no positive curvature."""
        first, xp = int(len(self) == self.memory), namespace(step)
        steps = xp.concat([self.steps[first:, :], step[None, :]])
        products = to_host(steps @ change)
        if (product := products[-1]) <= 0:
            return
        earlier = self.inverse[first:, first:]
        self.steps, self.changes = steps, xp.concat([self.changes[first:, :], change[None, :]])
        self.inverse = np.zeros((len(earlier) + 1,) * 2)
        self.inverse[:-1, :-1], self.inverse[-1, -1] = earlier, 1 / product
        self.inverse[:-1, -1] = earlier @ products[:-1] / -product

    def within(self, free: Array) -> "History":
        """The history of the variables at which `free` is 1, and not 0."""
        history, xp = History(self.memory, free), namespace(free)
        products = to_host((self.steps * free) @ self.changes.T)
        kept = like(curved := np.flatnonzero(products.diagonal() > 0), free, "int64")
        history.steps, history.changes = (xp.take(each, kept, axis=0) * free for each in (self.steps, self.changes))
        history.inverse = np.linalg.inv(np.triu(products[np.ix_(curved, curved)]))
        return history

    def direction(self, gradient: Array, precondition: Callable[[Array], Array]) -> Array:
        """Return the step to take. `precondition` multiplies by a first guess at the inverse Hessian."""
        if not len(self):
            return -precondition(gradient)
        weights = self.inverse @ to_host(self.steps @ gradient)
        scaled = precondition(gradient - like(weights, gradient) @ self.changes)
        mix = (weights / self.inverse.diagonal() - to_host(self.changes @ scaled)) @ self.inverse
        return -scaled - like(mix, gradient) @ self.steps
