"""Figures. Only `gallery` is light: the other modules import matplotlib."""
