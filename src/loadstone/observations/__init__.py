"""How cells are seen: all of them, with gaps at random, or less often when they are low."""
