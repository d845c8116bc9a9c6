"""The study that the demo analyses. CREDIT.md names its authors and licence."""
