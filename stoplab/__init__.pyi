from .errors import StoplabError as StoplabError
from .stream.trace import Trace as Trace
from .stream.trace import read_trace as read_trace
from .stream.trace import write_trace as write_trace

__version__: str
