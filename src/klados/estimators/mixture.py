"""The estimator for latent classes and Gaussian mixtures."""

from typing import Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from klados.data.adapters.sources import Data
from klados.data.inference.selection import Types
from klados.data.transform_selection import Transforms
from klados.data.weights import Weights, validate_sample_weight
from klados.estimators.base import Estimator, RandomStateArgument, fit_with_k_fallback, resolve_seed, validate_row_count
from klados.methods.mixture.mixture import fit_mixture
from klados.runtime.arrays import Array

_OPTION_NAMES = "weight_kind", "covariance", "prior", "n_init", "init", "max_iter", "transforms"


class MixtureModel(ClusterMixin, Estimator):  # type: ignore[misc]
    """A mixture for categorical, numeric and mixed tables. See `klados.fit_mixture`.

    Args:
        n_clusters: The number of classes. If None, it is selected automatically.
        covariance: `"diagonal"`, `"tied"`, `"full"`, or `"auto"` to select by BIC.
        prior: The strength of the prior. With 0, the fit is plain maximum likelihood.
        n_init: The number of starts. By default it depends on the table's size, and on whether the starts agree.
        init: A table of centres, as the only start.
        max_iter: The maximum number of iterations, for each start.
        transforms: `"auto"`, None, `"log"`, `"log1p"`, `"rank"`, or a mapping from column names to these.
        types: Maps a column or pattern to a type, such as `"nominal"`, `"rating"` or `"cover"`, or to ordered levels.
        center_ratings: Remove each row's mean from its ratings, so that response styles do not form clusters.
        weight_kind: Whether `sample_weight` holds `"frequency"` or `"survey"` weights. By default, inferred.
        random_state: A seed or a `RandomState`. The same seed gives the same labels. None uses a random seed.

    Attributes:
        labels_: The most probable class of each row. Classes are numbered by descending weight.
        weights_: The share of each class.
        bic_: The Bayesian information criterion of the fit.
        converged_: Whether the best start converged.
        model_: The full result.

    Examples:
        >>> from klados.estimators import MixtureModel
        >>> MixtureModel(2).fit_predict([[1], [2], [3], [4], [21], [22], [23]])
        array([0, 0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        covariance: str = "auto",
        prior: float = 1,
        n_init: int | None = None,
        init: Data = None,
        max_iter: int = 1000,
        transforms: Transforms = "auto",
        types: Types = None,
        center_ratings: bool = False,
        weight_kind: str | None = None,
        random_state: RandomStateArgument = 0,
    ):
        self.n_clusters = n_clusters
        self.covariance, self.prior = covariance, prior
        self.n_init, self.init, self.max_iter = n_init, init, max_iter
        self.transforms, self.types = transforms, types
        self.center_ratings = center_ratings
        self.weight_kind = weight_kind
        self.random_state = random_state

    def fit(self, X: Data, y: object = None, sample_weight: Weights = None) -> Self:
        """Estimate the parameters.

        Args:
            X: An array or a table.
            y: Ignored.
            sample_weight: Row weights. An integer weight is equivalent to repeating its row.

        Returns:
            The fitted estimator.
        """
        table = self._prepare_table(X, sample_weight, types=self.types)
        validate_row_count(table.rows.count, self.n_clusters)
        options = {name: getattr(self, name) for name in _OPTION_NAMES}
        options["seed"] = resolve_seed(self.random_state)
        model = self.model_ = fit_with_k_fallback(self.n_clusters, lambda k: fit_mixture(table, k, **options))
        self.labels_, self.n_clusters_, self.weights_, self.bic_ = model.labels.copy(), model.k, model.shares, model.bic
        self.n_iter_, self.converged_ = model.statistics.iteration_count, model.statistics.converged
        return self

    def predict(self, X: Data) -> Array:
        """Assign each row to its most probable class.

        Args:
            X: Rows with the fitted columns.

        Returns:
            The label of each row, or −1 if it has only missing values and unseen levels.
        """
        rows = self._validate_input(X, reset=False)
        labels: Array = self.model_.predict(rows)
        return labels

    def predict_proba(self, X: Data) -> Array:
        """Compute each row's probability of each class.

        Args:
            X: Rows with the fitted columns.

        Returns:
            The probabilities, with shape (rows, classes). They are NaN for a row with no known value.
        """
        rows = self._validate_input(X, reset=False)
        probabilities: Array = self.model_.predict_proba(rows)
        return probabilities

    def score_samples(self, X: Data) -> Array:
        """Compute each row's log-likelihood.

        Args:
            X: Rows with the fitted columns.

        Returns:
            A value for each row, which is 0 if it has no known value.
        """
        rows = self._validate_input(X, reset=False)
        log_likelihoods: Array = np.nan_to_num(self.model_.score_rows(rows))
        return log_likelihoods

    def score(self, X: Data, y: object = None, sample_weight: Weights = None) -> float:
        """Score the fit of the mixture to `X`. Higher is better.

        Args:
            X: Rows with the fitted columns.
            y: Ignored.
            sample_weight: Row weights.

        Returns:
            The weighted mean log-likelihood of the rows.
        """
        log_likelihoods = self.score_samples(X)
        return float(np.average(log_likelihoods, weights=validate_sample_weight(sample_weight, log_likelihoods)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
