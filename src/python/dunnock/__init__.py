"""Dunnock runs neural networks on ARM boards. This package is a thin layer over its C library.

model = dunnock.Model("resnet18.dnk")
session = dunnock.Session(model, threads=4)
session.set_frame(pixels)
(scores,) = session.run()
"""

from ._ctc import ctc_decode
from ._library import Error, version
from ._model import Image, Model, Port
from ._session import ColorSpace, PixelFormat, Session

__all__ = ["ColorSpace", "Error", "Image", "Model", "PixelFormat", "Port", "Session", "ctc_decode"]
__version__ = version()
