"""The text of the workbook's first sheet, for a reader who has neither Klados nor the study's data."""

from collections.abc import Sequence

from klados.errors import format_count
from klados.evaluation.typing_tool.questions import Question
lazy from klados.evaluation.typing_tool.result import TypingTool

type GuideSection = tuple[str, list[tuple[str, str]]]  # a heading, and rows of a label and a text


def list_guide_sections(tool: TypingTool, questions: Sequence[Question], respondent_count: int) -> list[GuideSection]:
    validation = tool.validation
    accuracy = (
        f"{tool.accuracy:.0%} of respondents are assigned to their own segment, against {tool.baseline:.0%} if "
        "everyone were put in the largest one. The sheet Accuracy has the figures for each segment."
    )
    base = (
        f"{format_count(int(validation.sizes.sum()), 'respondent')}{', weighted' if validation.is_weighted else ''}. "
        f"Accuracy is measured by {validation.fold_count}-fold cross-validation: each respondent is scored by a tool "
        "whose questions and points were chosen without them."
    )
    warnings = [("Caution", f"{warning}.") for warning in tool.list_warnings()]
    steps = [
        f"On the sheet Score, enter one respondent per row in the yellow cells, up to {respondent_count:,} rows. "
        "To copy from another file, use Paste Special, Values.",
        "Read the segment and each segment's probability on the right. Two close probabilities mark a borderline case.",
        "If the column Check names a question, its answer is not among those below. Capitals must match too.",
    ]
    question_rows = [
        (question.name, "\n".join(filter(None, [question.title, question.hint]))) for question in questions
    ]
    scoring = [
        (
            "Method",
            "Each answer adds the points on the sheet Points to every segment. The highest total wins, and a tie goes "
            "to the segment listed first. The points come from a multinomial logistic regression.",
        ),
        (
            "Missing answers",
            "A blank answer scores the points of the row (blank), and an unlisted answer scores 0. A respondent gets "
            "no segment if no answer is usable, if a number is replaced by text, or if an answer on an ordered scale "
            "is unlisted.",
        ),
        (
            "Other sheets",
            "Points, Workings and Lookup drive the formulas. Please do not edit them. There are no macros.",
        ),
    ]
    return [
        ("Accuracy", [("Overall", accuracy), ("Base", base), *warnings]),
        ("How to use it", [(f"Step {number}", step) for number, step in enumerate(steps, 1)]),
        ("Questions", question_rows),
        ("How the scoring works", scoring),
    ]
