from . import bellman as bellman
from . import bounds as bounds
from . import examples as examples
from . import features as features
from . import guarantees as guarantees
from . import sampling as sampling
from . import typing as typing
from ._numerics.intervals import Interval as Interval
from ._numerics.norms import weighted_norm as weighted_norm
from .errors import ConvergenceWarning as ConvergenceWarning
from .errors import InputError as InputError
from .errors import MismatchWarning as MismatchWarning
from .errors import NumericalError as NumericalError
from .greedy import boltzmann_policy as boltzmann_policy
from .greedy import greedy_policy as greedy_policy
from .io.loading import load as load
from .io.loading import load_features as load_features
from .io.loading import load_vector as load_vector
from .io.loading import load_weights as load_weights
from .io.logs import load_policy as load_policy
from .io.logs import load_transitions as load_transitions
from .mdp import MDP as MDP
from .problem import Problem as Problem
from .sampling.samples import Counts as Counts
from .sampling.samples import Transitions as Transitions

__version__: str
