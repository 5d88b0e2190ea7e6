"""From the store to Polars frames, statistics, tables, figures and a page."""
