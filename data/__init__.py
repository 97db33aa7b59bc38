"""Read datasets: persons, cameras, crops and splits."""

import lazy_loader

# Names load on first use, from __init__.pyi, so that importing `utils` does not import Pillow or OpenCV.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
