"""The optimisers. They take standardised data, and know nothing of labels or options."""
