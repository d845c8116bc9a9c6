"""What the factors go with: traits and gene sets."""
