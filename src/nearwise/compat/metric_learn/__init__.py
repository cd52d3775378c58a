"""The interface of metric-learn 0.7.0, for scripts that were written against it.

Replace ``import metric_learn`` with ``from nearwise.compat import metric_learn``. As in the
original, these classes work on the features as given, without scaling them.
"""

from nearwise.compat.metric_learn.constraints import Constraints
from nearwise.compat.metric_learn.covariance import Covariance
from nearwise.compat.metric_learn.itml import ITML, ITML_Supervised
from nearwise.compat.metric_learn.lfda import LFDA
from nearwise.compat.metric_learn.lmnn import LMNN
from nearwise.compat.metric_learn.lsml import LSML, LSML_Supervised
from nearwise.compat.metric_learn.mlkr import MLKR
from nearwise.compat.metric_learn.mmc import MMC, MMC_Supervised
from nearwise.compat.metric_learn.nca import NCA
from nearwise.compat.metric_learn.rca import RCA, RCA_Supervised
from nearwise.compat.metric_learn.scml import SCML, SCML_Supervised
from nearwise.compat.metric_learn.sdml import SDML, SDML_Supervised

__version__ = "0.7.0"  # That of the interface, since scripts test it.

__all__ = [
    "ITML",
    "LFDA",
    "LMNN",
    "LSML",
    "MLKR",
    "MMC",
    "NCA",
    "RCA",
    "SCML",
    "SDML",
    "Constraints",
    "Covariance",
    "ITML_Supervised",
    "LSML_Supervised",
    "MMC_Supervised",
    "RCA_Supervised",
    "SCML_Supervised",
    "SDML_Supervised",
    "__version__",
]
