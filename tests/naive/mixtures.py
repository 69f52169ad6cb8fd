"""The likelihood of a mixture from its published parameters, one row and one class at a time."""

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal


def compute_joint_densities(model, table):
    """Return each class's share times its density at each row of the pandas `table`."""
    parameters, numbers = model.parameters, table.select_dtypes("number")
    densities = np.tile(model.shares, (len(table), 1))
    for cluster, rows in parameters.groupby("cluster"):
        for name in table.columns.difference(numbers.columns):
            probability_by_level = rows[rows["column"] == name].set_index("level")["probability"]
            densities[:, cluster] *= [1 if pd.isna(level) else probability_by_level[level] for level in table[name]]
        means = rows["mean"].dropna().to_numpy()
        for index, values in enumerate(numbers.to_numpy()):
            if (is_known := ~np.isnan(values)).any():
                covariance = model.covariances[cluster][np.ix_(is_known, is_known)]
                densities[index, cluster] *= multivariate_normal.pdf(values[is_known], means[is_known], covariance)
    return densities
