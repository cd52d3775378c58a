"""Neighbourhood components analysis."""

from nearwise._learners.shared.softmax import FactorLearner
from nearwise._objectives.softmax import Loss


class NCA(FactorLearner):
    """Maximise the expected number of rows that pick a neighbour of their own class.

    The method of Goldberger, Roweis, Hinton and Salakhutdinov (2005): a row picks a neighbour with
    probability proportional to ``exp(−d²)``.

    Parameters
    ----------
    n_components : int, optional
        Dimensions to learn. By default all, or the leading 128 to 512 of wide data.
    init : "auto", "identity", array of shape (k, n_features) or Metric, default="auto"
        The start, up to a bandwidth. "auto" whitens the differences between near classmates.
    regularization : float, default=5
        Pull toward the start. It fades as rows are added; 0 gives the paper's problem.
    scale : bool, default=True
        Standardise the columns first, so that their units do not matter.
    batch_size : int, optional
        Rows that are each other's neighbours. By default all of them up to 4,096 rows, and beyond
        that random batches of 2,048, enlarged if they fail a check against the exact loss.
    max_iter : int, default=200
        Most steps of the solver.
    tol : float, default=1e-4
        Stop when a step lowers the mean loss of a row by less than this.
    dtype : {"float32", "float64"}, optional
        Precision of the pairwise work. By default float32, where that is safe and saves time.
    random_state : int, default=0
        Seed of the batches.
    n_jobs : int, optional
        Threads. By default, as many as BLAS uses.
    verbose : bool, default=False
        Report progress on standard error.
    encoder : TableEncoder, optional
        How to read a table. By default, each column's kind is found from its cells.

    Attributes
    ----------
    metric_ : Metric
    n_iter_, converged_, history_
        Steps taken, whether `tol` was met, and a row's mean penalised loss after each step.
    batch_size_, exact_gain_
        The size of the batches used, and the fall in the exact loss of a row that they achieved,
        measured on a probe of rows. The gain is None if the fit was exact.
    """

    _loss = Loss("linear")
