"""Small files in the layouts that survey tools, statistical offices and statistics packages write."""

import io
import json
from pathlib import Path

import polars as pl
import pytest
from file_builders import write_workbook
from fixture_files import REFERENCE_DIRECTORY

import klados as kl

ROW_INDICES = range(12)


def format_export(header, format_row):
    return header + "".join(format_row(n) + "\n" for n in ROW_INDICES)


def get_response(n):
    return ["Agree", "Neither", "Disagree"][n % 3]


def format_comment(n):
    return f"I would say that line {n} is often late" if n % 3 else ""


EXPORTS = {
    "Qualtrics": (
        format_export(
            "StartDate,Status,Duration (in seconds),ResponseId,DistributionChannel,Q1,Q2,Q2_4_TEXT\n"
            "Start Date,Response Type,Duration (in seconds),Response ID,Distribution Channel,"
            '"Trams are good, on the whole",Your age,Other - Text\n'
            + ",".join(f'"{{""ImportId"":""QID{j}""}}"' for j in range(8))
            + "\n",
            lambda n: (
                f"2024-05-{n + 1:02} 10:00:00,IP Address,{90 + n * n},R_{n},email,"
                f"{get_response(n)},{20 + n * n},{format_comment(n)}"
            ),
        ),
        {"Q1": "rating", "Q2": "numeric"},
    ),
    "Google Forms": (
        format_export(
            '"Timestamp","Username","Are trams good?","Your age","Anything else?"\n',
            lambda n: (
                f'"2024/05/06 1:{n:02}:00 PM GMT+2","p{n}@example.org",'
                f'"{get_response(n)}","{20 + n * n}","{format_comment(n)}"'
            ),
        ),
        {"Are trams good?": "rating", "Your age": "numeric"},
    ),
    "Google Sheets, with ambiguous dates": (
        format_export("Horodateur;Avis;Taille\n", lambda n: f"05/06/2024 10:{n:02}:00;{get_response(n)};1,{60 + n}"),
        {"Avis": "rating", "Taille": "numeric"},
    ),
    "SurveyMonkey": (
        format_export(
            "Respondent ID,Collector ID,Start Date,IP Address,Are trams good?,Which do you use?,,,Why?\n"
            ",,,,Response,Bus,Tram,Other (please specify),Open-Ended Response\n",
            lambda n: (
                f"11{n * n:09},4001,05/06/2024 10:{n:02}:00 AM,10.0.0.{n},{get_response(n)},"
                f"{'Bus' * (n % 2)},{'Tram' * (n < 5)},{'Boat' * (n == 3)},{format_comment(n)}"
            ),
        ),
        {"Are trams good?": "rating", "Which do you use?: Bus": "tick box", "Which do you use?: Tram": "tick box"},
    ),
    "LimeSurvey": (
        format_export(
            '"id","submitdate","lastpage","startlanguage","seed","Q1","Q2[SQ001]","Q2[other]"\n',
            lambda n: f'"{2 * n + 5}","1980-01-01 00:00:00","2","en","{n * 7919}","A{n % 3}","{"Y" * (n % 2)}",""',
        ),
        {"Q1": "nominal", "Q2[SQ001]": "tick box"},
    ),
    "World Bank": (
        format_export(
            '\ufeff"Data Source","World Development Indicators",\r\n\r\n"Last Updated Date","2024-01-25",\r\n\r\n'
            '"Country Name","Country Code","Indicator Name","Indicator Code","2021","2022","2023",\r\n',
            lambda n: f'"Land {n}, Rep.","L{chr(65 + n)}X","GDP (US$)","NY.GDP","{n * n}.5","{n}.25","",\r',
        ),
        {"2021": "numeric", "2022": "numeric"},
    ),
    "World Bank DataBank": (
        format_export(
            "Series Name,Country Name,Country Code,2021 [YR2021],2022 [YR2022]\n",
            lambda n: f"GDP,Land {n},L{chr(65 + n)}X,{n * n}.5,{n or '..'}",
        )
        + ",,,,\n,,,,\nData from database: World Development Indicators,,,,\nLast Updated: 01/25/2024,,,,\n",
        {"2021 [YR2021]": "numeric", "2022 [YR2022]": "numeric"},
    ),
    "Eurostat": (
        format_export(
            "freq,unit,geo\\TIME_PERIOD\t2021 \t2022 \n",
            lambda n: f"A,PC,L{n}\t{n * n}.5 {'p' * (n % 2)}\t{n or ': u'} ",
        ),
        {"2021": "numeric", "2022": "numeric"},
    ),
    "Eurostat workbook": (
        write_workbook(
            (
                "Sheet 1",
                [
                    ["Data extracted on 25/01/2024 from [ESTAT]"],
                    ["Dataset:", "Unemployment"],
                    [],
                    ["Time frequency", None, "Annual"],
                    [],
                    ["TIME", "2021", None, "2022", None],
                    ["GEO (Labels)"],
                    *([f"Land {n}", n * n + 0.5, "p" * (n % 2), n or ":", None] for n in ROW_INDICES),
                    [],
                    ["Special value"],
                    [":", "not available"],
                ],
            )
        ),
        {"2021": "numeric", "2022": "numeric"},
    ),
    "US census": (
        format_export(
            '"GEO_ID","NAME","B19013_001E","B19013_001M",\n'
            '"Geography","Geographic Area Name","Estimate!!Median income","Margin of Error!!Median income",\n',
            lambda n: f'"0500000US010{n:02}","County {n}, Alabama","{40000 + n * n if n else "-"}","{n * 90 or 7}",',
        ),
        {"B19013_001E": "numeric", "B19013_001M": "numeric"},
    ),
}


@pytest.mark.parametrize("tool", EXPORTS)
def test_survey_exports_are_read_without_options(tool, cli):
    content, expected_columns = EXPORTS[tool]
    Path("export").write_bytes(content.encode() if isinstance(content, str) else content)
    result = cli("tree", "export", "-k", 2, "--json", "-o", "out.csv").json
    assert (len(result["labels"]), result["columns"]) == (12, expected_columns)
    table = kl.read("export")
    assert sorted([*result["columns"], *result["left_out"]]) == sorted(table.columns)
    assert kl.agglomerate(table).cut(k=2).labels.tolist() == result["labels"]
    assert kl.read("out.csv").equals(table.with_columns(cluster=pl.Series(result["labels"])))


def test_question_texts_label_summaries_and_plots():
    table = kl.read(io.StringIO(EXPORTS["Qualtrics"][0])).filter(pl.col("Q2") > 20)
    result = kl.kprototypes(table, 2, types={"Q1": "nominal"})
    assert "Trams are good, on the whole [Q1]" in str(result)
    assert "Your age [Q2] is higher" in str(kl.describe(table, result))
    assert kl.fisher(table, 2, column="Q2").plot().get_xlabel() == "Your age [Q2]"


def list_levels(table, name):
    return kl.agglomerate(table, columns=[name, "weight"], types={name: "ordinal"}).fitted_metric.schema.levels[0]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_read_applies_spss_and_stata_labels(suffix, cli):
    expected = json.loads((REFERENCE_DIRECTORY / "labelled.json").read_text("utf-8"))["columns"]
    path = REFERENCE_DIRECTORY / f"labelled.{suffix}"
    table = kl.read(path)
    for name, column in expected.items():
        assert table[name].to_list() == column["texts" if name in ("region", "trust") else "values"]
        assert table.codebook.titles[name] == column["label"]
    assert isinstance(table["region"].dtype, pl.Categorical)
    assert list_levels(table, "region") == ("North", "São Tomé", "Zürich", "Coast")
    assert list_levels(table, "trust") == tuple(expected["trust"]["value_labels"]["texts"][:5])
    assert kl.read(path, types={"trust": "numeric"})["trust"].to_list() == expected["trust"]["values"]
    assert list_levels(kl.read(path, na={"region": [10, "Zürich"]}), "region") == ("São Tomé", "Coast")

    result = cli("tree", path, "--weights", "weight", "--types", "trust=ordinal", "--json", "-o", "out.csv").json
    assert [result["columns"][name] for name in ("region", "trust", "happy")] == ["nominal", "ordinal", "rating"]
    assert {"Don't know", "Refused"} <= set(kl.read("out.csv")["trust"])


def test_undeclared_labelled_missing_code_is_rejected_when_its_column_is_used(tmp_path):
    import pyreadstat

    ages = pl.DataFrame({"age": [18.0, 35, 99, 62, 80], "hours": [1.5, 9, 2, 8, 3]})
    pyreadstat.write_sav(ages, tmp_path / "in.sav", variable_value_labels={"age": {99: "Refused"}})
    with pytest.raises(kl.InputError, match="labelled 'Refused'"):
        kl.read(tmp_path / "in.sav", columns="age")
    with pytest.warns(kl.ReadWarning, match="numbers of age"):
        data = kl.read(tmp_path / "in.sav")
    assert kl.kprototypes(data, 2, columns="hours").sizes.tolist() == [3, 2]
    for frame in data, data.sort("hours"), data.head(4), data.with_columns(pl.col("hours") * 2):
        with pytest.raises(kl.InputError, match="labelled 'Refused'"):
            kl.kprototypes(frame, 2)
    assert "age" in kl.kprototypes(data.with_columns(pl.col("age").replace(99, None)), 2).schema.names
    assert kl.read(tmp_path / "in.sav", na={"age": 99})["age"].to_list() == [18, 35, None, 62, 80]


ARFF = """% A remark
@RELATION trips
@attribute 'time taken' real
@ATTRIBUTE mode {tram,'night bus',car}
@attribute note string
@data
1.5,'night bus','it\\'s 5%, late' % a remark
?, car, ?
{0 4, 2 x}
"""


def test_read_parses_arff_and_rejects_invalid_rows():
    table = kl.read(io.StringIO(ARFF))
    assert table.rows() == [(1.5, "night bus", "it's 5%, late"), (None, "car", None), (4, "tram", "x")]
    assert kl.kprototypes(table, 1).schema.get_input_kinds()["mode"] == "nominal"
    with pytest.raises(kl.InputError, match="Line 10 holds 'boat'"):
        kl.read(io.StringIO(ARFF + "1,boat,x\n"))
    with pytest.raises(kl.InputError, match="Line 10 does not fit"):
        kl.read(io.StringIO(ARFF + "1,car\n"))


NAMES = ["a", "b", "c", "d"]
MATRICES = {
    "square": (",a,b,c,d\na,0,1.5,2,3\nb,1.5,0,4,5\nc,2,4,0,6\nd,3,5,6,0\n", NAMES),
    "square, columns shuffled": ("x,b,a,c,d\na,1.5,0,2,3\nb,0,1.5,4,5\nc,4,2,0,6\nd,5,3,6,0\n", NAMES),
    "square, as R writes it": ('"a" "b" "c" "d"\n"a" 0 1.5 2 3\n"b" 1.5 0 4 5\n"c" 2 4 0 6\n"d" 3 5 6 0\n', NAMES),
    "header only": ("a,b,c,d\n0,1.5,2,3\n1.5,0,4,5\n2,4,0,6\n3,5,6,0\n", NAMES),
    "numbered": (",1,2,3,4\n1,0,1.5,2,3\n2,1.5,0,4,5\n3,2,4,0,6\n4,3,5,6,0\n", [1, 2, 3, 4]),
    "bare": ("0 1.5 2 3\n1.5 0 4 5\n2 4 0 6\n3 5 6 0\n", None),
    "lower, zeros above": (",a,b,c,d\na,0,0,0,0\nb,1.5,0,0,0\nc,2,4,0,0\nd,3,5,6,0\n", NAMES),
    "lower, blanks above": (";a;b;c;d\na;0;;;\nb;1,5;0;;\nc;2;4;0;\nd;3;5;6;0\n", NAMES),
    "lower, blank diagonal": (",a,b,c,d\na,,,,\nb,1.5,,,\nc,2,4,,\nd,3,5,6,\n", NAMES),
    "lower, dashes": (",a,b,c,d\na,-,,,\nb,1.5,-,,\nc,2,4,-,\nd,3,5,6,-\n", NAMES),
    "lower, ragged": ("a\t0\nb\t1.5\t0\nc\t2\t4\t0\nd\t3\t5\t6\t0\n", NAMES),
    "lower, ragged, no diagonal": ("a\nb,1.5\nc,2,4\nd,3,5,6\n", NAMES),
    "lower, bare": ("1.5\n2 4\n3 5 6\n", None),
    "as R prints a dist": ("    a b c\nb 1.5\nc 2.0 4\nd 3.0 5 6\n", NAMES),
    "upper": (",a,b,c,d\na,0,1.5,2,3\nb,,0,4,5\nc,,,0,6\nd,,,,0\n", NAMES),
    "upper, blank diagonal": (",a,b,c,d\na,,1.5,2,3\nb,,,4,5\nc,,,,6\nd,,,,\n", NAMES),
    "PHYLIP square, wrapped": ("  4\na 0 1.5\n 2 3\nb 1.5 0\n 4 5\nc 2 4\n 0 6\nd 3 5\n 6 0\n", NAMES),
    "PHYLIP lower": ("4\na\nb 1.5\nc 2 4\nd 3 5 6\n", NAMES),
    "PHYLIP strict": (
        "4\nMus 1     \nMus 2     1.5\nChimpanzee2 4\nd         3 5 6\n",
        ["Mus 1", "Mus 2", "Chimpanzee", "d"],
    ),
    "workbook": (
        write_workbook(("D", [[None, *NAMES], ["a", 0], ["b", 1.5, 0], ["c", 2, 4, 0], ["d", 3, 5, 6, 0]])),
        NAMES,
    ),
}


@pytest.mark.parametrize("layout", MATRICES)
def test_dissimilarity_read_accepts_matrix_layouts(layout, cli):
    content, names = MATRICES[layout]
    Path("in").write_bytes(content.encode() if isinstance(content, str) else content)
    matrix = kl.Dissimilarity.read("in")
    assert (matrix.condensed.tolist(), matrix.names) == ([1.5, 2, 3, 4, 5, 6], names)
    assert cli("tree", "in", "--matrix", "--linkage", "single", "--json").json["heights"] == [1.5, 2, 3]
    if layout != "square, columns shuffled":
        assert "--matrix" in cli("tree", "in").err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (",a,b\na,0,1\nb,2,0\n", "symmetric"),
        (",a,b,c\na,0,1,2\nb,1,0,far\nc,2,3,0\n", "'far'"),
        (",a,b,c\na,1,,\nb,0.5,1,\nc,0.2,0.3,1\n", "similarities"),
        ("x,y\n1,2\n3,4\n5,6\n7,8\n", "4 rows and 2 columns"),
    ],
)
def test_dissimilarity_read_rejects_invalid_matrices(content, message):
    with pytest.raises(kl.InputError, match=message):
        kl.Dissimilarity.read(io.StringIO(content))
