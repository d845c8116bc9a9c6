"""Plotly figures as plain dicts, which are far quicker to build than Plotly's own objects."""
