"""What can be trusted: residuals, stability, the contrast with PCA, traits and gene sets."""
