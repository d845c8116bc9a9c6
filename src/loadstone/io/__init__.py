"""Files in and out, labelled profiles, and preprocessing."""
