"""Recognize the metadata columns that survey tools and data services add to their exports."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Exporter(NamedTuple):
    """The columns that a tool adds to its exports.

    Attributes:
        signature_names: Lowercase column names that only this tool uses.
        name_pattern: Matches the name of every column that it adds.
    """

    signature_names: tuple[str, ...]
    name_pattern: str


_EXPORTERS = {
    "Qualtrics": Exporter(
        ("duration (in seconds)", "distributionchannel", "recordeddate", "responseset"),
        r"(start|end|recorded)date|status|ipaddress|progress|duration \(in seconds\)|finished|response(id|set)"
        r"|recipient(lastname|firstname|email)|external(data)?reference|location(latitude|longitude|accuracy)"
        r"|distributionchannel|userlanguage|name|emailaddress|q_(recaptcha|relevantid|ballot|dupl|terminate).*"
        r"|.*_(first click|last click|page submit|click count|browser|version|operating system|resolution)",
    ),
    "SurveyMonkey": Exporter(
        ("collector id", "collectorid", "collector_id"),
        r"(respondent|collector)[ _]?id|(start|end) ?date|date_(created|modified)|(ip|email)[ _]address"
        r"|(first|last)[ _]?name|custom[ _](data ?)?\d*",
    ),
    "LimeSurvey": Exporter(
        ("lastpage", "startlanguage", "last page", "start language"),
        r"(response )?id|submitdate|date (submitted|started|last action)|last ?page|start ?language|seed|token"
        r"|access code|startdate|datestamp|ipaddr|ip address|refurl|referrer url|interviewtime|total time"
        r"|grouptime\d+|(group|question) time: .*|(?-i:\w+Time)",
    ),
    "Eurostat": Exporter(
        ("dataflow", "structure_id"), r"dataflow|structure(_id|_name)?|last update|obs_flag|conf_status"
    ),
}


def find_exporter_columns(names: Sequence[Hashable]) -> dict[Hashable, str]:
    """Map each of `names` that a known survey tool or data service added to the name of that tool."""
    lowercase_names = {str(name).lower() for name in names}
    return {
        name: tool
        for tool, exporter in _EXPORTERS.items()
        if not lowercase_names.isdisjoint(exporter.signature_names)
        for name in names
        if re.fullmatch(exporter.name_pattern, str(name), re.IGNORECASE)
    }
