"""The formulas of one respondent's row, on the sheets Score and Workings. `#` stands for the row number.

Each sheet reads the other by `INDEX(column, ROW())`, so sorting, cutting or deleting answers breaks no reference.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xlsxwriter.utility import xl_col_to_name

from klados.errors import InputError
from klados.evaluation.typing_tool.questions import FIRST_TABLE_ROW, CheckboxQuestion, Question
from klados.evaluation.typing_tool.scorecard import POINTS_PER_LOGIT, TIE_EXPONENT

ROW_PLACEHOLDER = "#"
FIRST_POINTS_COLUMN = 3
_MAX_FORMULA_LENGTH = 8192  # Excel's limit
_MAX_ROW_NUMBER = "1048576"


class FormulaColumn(NamedTuple):
    heading: str
    formula: str


class RowFormulas:
    """The columns of the sheet Workings as `workings`, and the result columns of the sheet Score as `results`."""

    def __init__(self, questions: Sequence[Question], cluster_headings: Sequence[str], label_range: str) -> None:
        self.workings: list[FormulaColumn] = []
        input_cells = [_format_row_lookup("Score", xl_col_to_name(index)) for index in range(len(questions) + 1)]
        self._is_used = f"{self._add_column('Characters entered', '+'.join(map('LEN({})'.format, input_cells)))}>0"
        self._questions, self._answers, self._states = questions, list[str](), list[list[str]]()
        for question, cell in zip(questions, input_cells[1:]):
            answer = self._add_column(f"{question.name}: answer", question.format_answer(cell))
            states = question.format_states(cell, answer)
            self._answers.append(answer)
            self._states.append([self._add_guarded_column(f"{question.name}: as scored", state) for state in states])
        is_scored = self._add_guarded_column("Can be scored", f"IF({self._format_is_scored()},1,0)")
        scores = [
            self._add_column(f"Score: {heading}", f'IF({is_scored}=1,{self._format_score(cluster)},"")')
            for cluster, heading in enumerate(cluster_headings)
        ]
        score_range = f"{scores[0]}:{scores[-1]}"
        # The first of the tied clusters has the highest rank.
        ranks = f"(COLUMN({scores[-1]})-COLUMN({score_range}))"
        max_rank = f"SUMPRODUCT(MAX(({score_range}>=MAX({score_range})-2^({TIE_EXPONENT}))*{ranks}))"
        index = self._add_column("Position of the segment", f'IF({is_scored}=1,{len(scores)}-{max_rank},"")')

        def add_probability(heading: str, score: str) -> str:
            total_odds = f"SUMPRODUCT(EXP(({score_range}-MAX({score_range}))/{POINTS_PER_LOGIT}))"
            odds = f"EXP(({score}-MAX({score_range}))/{POINTS_PER_LOGIT})"
            return self._add_column(f"Probability: {heading}", f'IF({is_scored}=1,{odds}/{total_odds},"")')

        label = self._add_column("Segment", f'IF({is_scored}=1,INDEX({label_range},{index}),"")')
        status = self._add_guarded_column("Check", self._format_status(is_scored))
        cells = [label, status, *map(add_probability, cluster_headings, scores)]
        self.results = [
            FormulaColumn(heading, _format_row_lookup("Workings", _get_column(cell)))
            for heading, cell in zip(["Segment", "Check", *cluster_headings], cells)
        ]

    def _add_column(self, heading: str, formula: str) -> str:
        """Append a column to Workings, and return the reference to its cell."""
        if len(formula.replace(ROW_PLACEHOLDER, _MAX_ROW_NUMBER)) >= _MAX_FORMULA_LENGTH:
            raise InputError(
                f"The workbook needs a formula of over {_MAX_FORMULA_LENGTH:,} characters, which Excel rejects. "
                "Lower max_columns, or ignore the multi-select columns that have many options."
            )
        self.workings.append(FormulaColumn(heading, formula))
        return f"{xl_col_to_name(len(self.workings) - 1)}{ROW_PLACEHOLDER}"

    def _add_guarded_column(self, heading: str, formula: str) -> str:
        """Append a column that is empty in an unused row."""
        return self._add_column(heading, f'IF({self._is_used},{formula},"")')

    def _format_is_scored(self) -> str:
        """Return the condition under which `predict` gives a label."""
        pairs = list(zip(self._questions, self._states))
        has_only_checkboxes = all(isinstance(question, CheckboxQuestion) for question in self._questions)
        known = ["TRUE"] if has_only_checkboxes else [question.format_is_known(states) for question, states in pairs]
        invalid = filter(None, (question.format_is_invalid(states[0]) for question, states in pairs))
        return f"AND({','.join([f'OR({",".join(known)})', *map('NOT({})'.format, invalid)])})"

    def _format_score(self, cluster: int) -> str:
        column = xl_col_to_name(FIRST_POINTS_COLUMN + cluster)
        points = [
            "+".join(question.format_points(states, column)) for question, states in zip(self._questions, self._states)
        ]
        return "+".join([f"Points!${column}${FIRST_TABLE_ROW}", *points])

    def _format_status(self, is_scored: str) -> str:
        """Return the text that names the suspect answers, or else counts the missing ones."""
        suspect_names, blank_flags = ['""'], ["0"]
        for index, (question, answer, states) in enumerate(zip(self._questions, self._answers, self._states), 1):
            if (is_suspect := question.format_is_suspect(states[0])) is not None:
                suspect_names.append(f'IF({is_suspect},", "&Score!${xl_col_to_name(index)}${FIRST_TABLE_ROW - 1},"")')
                blank_flags.append(f'({answer}="")')
        suspects = self._add_guarded_column("Answers to check", f"MID({'&'.join(suspect_names)},3,250)")
        blank_count = self._add_guarded_column("Blank answers", "+".join(blank_flags))
        completeness = f'IF({is_scored}=0,"No answers",IF({blank_count}>0,{blank_count}&" blank","OK"))'
        return f'IF({suspects}<>"","Check "&{suspects},{completeness})'


def _format_row_lookup(sheet: str, column: str) -> str:
    return f"INDEX({sheet}!${column}:${column},ROW())"


def _get_column(cell: str) -> str:
    return cell.removesuffix(ROW_PLACEHOLDER)
