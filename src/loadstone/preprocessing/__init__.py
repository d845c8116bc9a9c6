"""From values as they are stored to values that can be fitted. `steps.py` lists the steps."""
