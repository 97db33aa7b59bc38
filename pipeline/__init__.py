"""Presets, the matcher, evaluation, reports and the command line."""

import lazy_loader

# Names load on first use, from __init__.pyi, so that `reidfuse --help` starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
