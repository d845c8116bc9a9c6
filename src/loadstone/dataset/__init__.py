"""The data of a fit: views, the design of the study, and their standardised form."""
