from .defender.mdp.analysis import cross_check as cross_check
from .defender.mdp.analysis import solve_mdp as solve_mdp
from .defender.mdp.analysis import sweep as sweep
from .defender.mdp.description import load_mdp as load_mdp
from .defender.mdp.description import read_mdp as read_mdp
from .defender.mdp.process import finite_mdp as finite_mdp
from .errors import StoplabError as StoplabError
from .stream.trace import Trace as Trace
from .stream.trace import read_trace as read_trace
from .stream.trace import write_trace as write_trace

__version__: str
