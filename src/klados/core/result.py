"""The base class of all results, which are immutable and print as their summary."""

import numpy as np

from klados.core.summary import Summary


class Result:
    """The base of every result, each of which is a frozen dataclass."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __setstate__(self, state: dict[str, object]) -> None:
        """Restore the fields, and make the unpickled arrays read-only again."""
        for name, value in state.items():
            object.__setattr__(self, name, value)
        self.__post_init__()

    def summary(self) -> Summary:
        """Build the summary that printing the result shows.

        Returns:
            The summary, which `str` turns into text and `html()` into HTML.

        Examples:
            >>> str(kl.agglomerate([0, 2, 7]).summary()).splitlines()[0]
            'Tree of 3 rows'
        """
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()
