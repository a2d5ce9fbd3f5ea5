# The public names. lazy_loader reads these imports, and makes each when its name is first used.
from . import analysis as analysis
from . import datasets as datasets
from . import diagnostics as diagnostics
from . import linalg as linalg
from . import metrics as metrics
from . import mpi as mpi
from . import plot as plot
from ._config import get_include as get_include
from ._config import show_config as show_config
from ._runtime.checkpoint import Interrupted as Interrupted
from ._runtime.checkpoint import checkpointing as checkpointing
from .completion.estimators.bayesian_mf import BayesianMF as BayesianMF
from .completion.estimators.cmc import CMC as CMC
from .completion.estimators.imputer import BayesianImputer as BayesianImputer
from .completion.estimators.pmf import PMF as PMF
from .completion.estimators.rank_selection import loss_by_rank as loss_by_rank
from .decomposition.factors import Decomposition as Decomposition
from .decomposition.nmf import IntervalNMF as IntervalNMF
from .decomposition.pca import IntervalPCA as IntervalPCA
from .decomposition.ranks import h_mean_by_rank as h_mean_by_rank
from .decomposition.svd import isvd as isvd
from .decomposition.svd_estimator import ISVD as ISVD
from .interval import IntervalArray as IntervalArray
from .interval import SparseIntervalArray as SparseIntervalArray
from .io.arrays import read_array as read_array
from .io.errors import InputError as InputError
from .io.models import load as load
from .io.tables import read_observations as read_observations
from .io.tables import read_table as read_table
from .io.writing import write_table as write_table
from .observations import Observations as Observations
from .report import write_report as write_report

__version__: str
__all__: list[str]
