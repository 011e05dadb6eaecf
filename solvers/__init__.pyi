from .evaluation import Evaluation as Evaluation
from .evaluation import evaluate_policy as evaluate_policy
from .evaluation import policy_loss as policy_loss
from .exact import Solution as Solution
from .exact import solve as solve
from .visits import occupancy as occupancy
