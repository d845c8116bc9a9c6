"""The penalties on single loadings. To add one, add a class."""

from dataclasses import dataclass

import numpy as np

from loadstone.priors.fixed_penalty import Penalty


class Lasso(Penalty):
    name, description = "lasso", "least squares with a lasso penalty"


class Ridge(Penalty):
    name, description = "ridge", "least squares with a ridge penalty"
    sparse_share = 0.0


@dataclass(frozen=True, kw_only=True)
class ElasticNet(Penalty):
    name, description = "elastic-net", "least squares with an elastic-net penalty"
    l1_ratio: float

    @property
    def sparse_share(self) -> float:
        return self.l1_ratio

    def shape(self) -> dict[str, float]:
        # Only the threshold has the data's units, so rescaling has changed the ratio.
        return {"l1_ratio": 1 - self.ridge / self.strength} if self.strength else {}


@dataclass(frozen=True, kw_only=True)
class MinimaxConcave(Penalty):
    """Zhang's (2010) penalty: the lasso's slope at zero, falling to none at `concavity` times the threshold."""

    name, description = "mcp", "least squares with a minimax concave penalty"
    concavity: float

    def shape(self) -> dict[str, float]:
        return {"concavity": self.concavity}

    def costs(self, loadings: np.ndarray) -> np.ndarray:
        size = np.minimum(np.abs(loadings), self.concavity * self.threshold)
        return size * (self.threshold - size / (2 * self.concavity))

    def slopes(self, loadings: np.ndarray) -> np.ndarray:
        return np.sign(loadings) * np.maximum(self.threshold - np.abs(loadings) / self.concavity, 0)

    def update(self, b: np.ndarray, g: float = 1.0) -> np.ndarray:
        if g * self.concavity <= 1:  # the sum is concave near zero, so a loading is all or nothing
            return np.where(b * b > g * self.concavity * self.threshold**2, b / g, 0.0)
        shrunk, limit = b - b.clip(-self.threshold, self.threshold), np.abs(b) / g
        return (shrunk / (g - 1 / self.concavity)).clip(-limit, limit)
