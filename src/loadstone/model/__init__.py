"""The algebra of a given model: covariance, scores, rotation, orientation and alignment."""
