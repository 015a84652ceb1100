from .errors import StoplabError as StoplabError

__version__: str
