"""Infer whether the mark in a number such as 1,234 or 1.234 is a decimal mark or a thousands separator."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

_OTHER_MARK = {".": ",", ",": "."}
# Numbers in which M must be the decimal mark: it has other than three digits after it, or 0 or four digits before it,
# or the other mark O unambiguously separates thousands.
_DECIMAL_PROOF = r"\d*M(\d{1,2}|\d{4,})|(0|\d{4,})M\d{3}|\d{1,3}(O\d{3})+M\d+|\d{1,3}(O\d{3}){2,}"
_CODE_LIST = re.compile(r"[1-9]\d?(,[1-9]\d?)+")
_UNIT = re.compile(r"^\D{1,3}|\D{1,3}$")
_MAX_PAIR_CODE = 24


def is_code_list(cell: str) -> bool:
    """Whether `cell`, such as 1,2, could list the increasing codes of a multi-select question."""
    if not _CODE_LIST.fullmatch(cell):
        return False
    codes = [int(code) for code in cell.split(",")]
    return codes == sorted(set(codes)) and (len(codes) > 2 or codes[-1] <= _MAX_PAIR_CODE)


@dataclass(frozen=True)
class DecimalEvidence:
    """File-wide evidence for the decimal mark.

    Attributes:
        sep: The separator. Files with decimal commas are nearly always separated by semicolons.
        sample: The first data rows, with every column.
        user_mark: The `decimal` option.
    """

    sep: str
    sample: Sequence[Sequence[str]]
    user_mark: str | None = None

    @cached_property
    def is_point_proven(self) -> bool:
        return self._has_proof(".")

    @cached_property
    def is_comma_proven(self) -> bool:
        return self._has_proof(",")

    @cached_property
    def has_points(self) -> bool:
        """Whether any number holds a point."""
        return any(re.fullmatch(r"\d+\.\d+", numeral) for numeral in self._iterate_numerals("."))

    def _has_proof(self, mark: str) -> bool:
        """Whether `mark` is unambiguously decimal in some cell."""
        other_mark = _OTHER_MARK[mark]
        proof = re.compile(_DECIMAL_PROOF.replace("M", re.escape(mark)).replace("O", re.escape(other_mark)))
        numerals = self._iterate_numerals(mark, other_mark)
        return any(proof.fullmatch(numeral) and not is_code_list(numeral) for numeral in numerals)

    def _iterate_numerals(self, mark: str, repeated_mark: str | None = None) -> Iterator[str]:
        """Yield the cells, without units, that contain `mark` or several of `repeated_mark`."""
        repetition = repeated_mark and re.compile(rf"[{repeated_mark}]\d{{3}}[{repeated_mark}]")
        for row in self.sample:
            text = " ".join(row)
            if mark in text or (repetition and repetition.search(text)):
                yield from (_UNIT.sub("", cell.strip()) for cell in row)

    def infer_decimal_mark(self, observed_mark: str, is_grouping_plausible: bool) -> str | None:
        """Return the decimal mark of a column in which three digits follow every `observed_mark`, or None if ambiguous.

        Args:
            is_grouping_plausible: Whether the column's other numbers fit `observed_mark` as a thousands separator.
        """
        if observed_mark == "." and self.sep != ";":
            return None if self.is_comma_proven and not self.is_point_proven else "."
        if observed_mark == "," and self.sep == "," and not self.is_comma_proven:
            return "."
        if self.is_point_proven == self.is_comma_proven:
            return None
        proven_mark = "." if self.is_point_proven else ","
        # Other columns may make this one a thousand times larger only if the separator and its numbers agree.
        is_consistent = is_grouping_plausible and (self.sep == ";") == self.is_comma_proven
        return proven_mark if proven_mark == observed_mark or is_consistent else None
