"""From files and objects in memory to labelled profiles. `read.py` is the way in."""
