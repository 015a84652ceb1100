"""Intrusion prevention through optimal stopping.

The public names are listed in ``__init__.pyi`` and imported on first use, so that the command line and the agents
inside a lab load only what they need.
"""

import lazy_loader

from stoplab.common.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
