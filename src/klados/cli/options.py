"""The groups of options that several commands share. A field's name is the name of its command-line option."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from klados.cli.parameters import Argument, Option


@dataclass
class InputOptions:
    file: Annotated[
        str, Argument(metavar="FILE", help="A table, a directory of Parquet files, or - for standard input.")
    ]
    sep: Annotated[str | None, Option(help="The separator: a character, tab, space or none.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(help="The text's encoding, such as cp1251, if it is not detected.")] = None
    header: Annotated[bool | None, Option("--header/--no-header", help="Whether the first row holds names.")] = None
    header_rows: Annotated[int | None, Option(help="The number of rows in the header, if more than one.")] = None
    skip: Annotated[int | None, Option(help="The number of lines above the table.")] = None
    footer: Annotated[int | None, Option(help="The number of lines below it.")] = None
    sheet: Annotated[str | None, Option(help="A workbook's sheet, by name or by number from 0.")] = None
    na: Annotated[
        list[str] | None,
        Option(metavar="CODE", help="A code for missing, or COLUMN=98,99. Repeatable. '' turns off NA and the like."),
    ] = None
    date_format: Annotated[str | None, Option(help="The format of dates, such as %d/%m/%Y.")] = None
    bounds: Annotated[bool, Option("--bounds", help="Take <0.1 and 250,000+ as the numbers themselves.")] = False
    transpose: Annotated[bool, Option("--transpose", help="The file has a column for each row.")] = False
    workers: Annotated[int | None, Option(min=1, help="Read Parquet with this many local Dask workers.")] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Read Parquet with your Dask cluster.")] = None


@dataclass
class ColumnOptions:
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Use only these columns. 'Q2_*' is a pattern.")] = (
        None
    )
    ignore: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = None
    id: Annotated[str | None, Option(metavar="COLUMN", help="The column that names the rows.")] = None
    types: Annotated[
        list[str] | None,
        Option(
            metavar="[A=]TYPE",
            help="numeric, nominal, ordinal, rating, cover, asymmetric_binary, multiple, levels as in low<high, or a "
            "scale as in rating:0..10 or rating:no<maybe<yes. Without A=, it is the type of every column.",
        ),
    ] = None
    weights: Annotated[str | None, Option(metavar="COLUMN", help="The column of row weights.")] = None


@dataclass
class FitColumnOptions(ColumnOptions):
    center_ratings: Annotated[
        bool, Option("--center-ratings", help="Remove each row's mean from its ratings: its response style.")
    ] = False


TransformsOption = Annotated[
    list[str] | None,
    Option(
        metavar="[A=]NAME",
        help="For numeric columns: auto (the default), none, log, log1p, rank; by row, hellinger or row_z.",
    ),
]


@dataclass
class DistanceOptions:
    metric: Annotated[str | None, Option(help="See `klados methods`. By default it follows from the columns.")] = None
    p: Annotated[float | None, Option(help="The power of minkowski.")] = None
    ddof: Annotated[int | None, Option(help="For standardized and mahalanobis; 1 by default.")] = None
    present: Annotated[str | None, Option(help="The label that means present in binary columns, or 'above 0'.")] = None
    transforms: TransformsOption = None
    column_weights: Annotated[list[str] | None, Option(metavar="A=2", help="Weights of columns; the rest weigh 1.")] = (
        None
    )
    matrix: Annotated[bool, Option("--matrix", help="FILE holds dissimilarities: a square, a triangle or PHYLIP.")] = (
        False
    )


@dataclass
class AxesOptions:
    axes: Annotated[int | None, Option(metavar="N", help="Use the first N axes of an ordination.")] = None
    rare: Annotated[float, Option(metavar="SHARE", help="Leave levels under this share out of the axes.")] = 0.0
    exclude: Annotated[
        list[str] | None, Option(metavar="A=LEVEL", help="Leave a level, or (missing), out of the axes. Repeatable.")
    ] = None
    skip_missing: Annotated[bool, Option("--skip-missing", help="Leave missing categories out of the axes.")] = False
    unscaled: Annotated[bool, Option("--unscaled", help="Do not standardize numbers for the axes.")] = False


OrdinationMethod = Annotated[
    str | None, Option(help="The ordination: pca, ca, mca, famd or pcoa. By default it follows from the columns.")
]
OutputPath = Annotated[
    Path | None,
    Option(
        "-o",
        "--output",
        help="Write the table as .csv, .tsv, .xlsx, .parquet, .sav, .dta, .gpkg, .geojson or .shp; - prints it.",
    ),
]
CrosstabPath = Annotated[Path | None, Option(help="Write the clusters by the columns, as a shaded .xlsx table.")]
HullsFlag = Annotated[bool, Option("--hulls", help="Outline each cluster on the factor map.")]
EnvironmentPath = Annotated[
    Path | None, Option(help="A second table about the same rows, whose variables are fitted to the factor map.")
]
EnvironmentColumns = Annotated[list[str] | None, Option(metavar="A,B", help="Fit only these columns of --environment.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Probabilities = Annotated[bool, Option("--probabilities", help="Also write each row's probability of each class.")]
EnvironmentSheet = Annotated[str | None, Option(help="The sheet of --environment, if it is a workbook.")]
JsonFlag = Annotated[bool, Option("--json", help="Print one JSON object instead of the summary.")]


@dataclass
class OutputOptions:
    output: OutputPath = None
    plot: Annotated[Path | None, Option(help="Draw the result in a .png, .svg or .pdf file.")] = None
    report: Annotated[Path | None, Option(help="Write a self-contained HTML report.")] = None
    save: Annotated[Path | None, Option(help="Save the model, for `klados predict`.")] = None
    json: JsonFlag = False
    illustrative: Annotated[
        list[str] | None, Option(metavar="A,B", help="More columns for the report, crosstab or explorer, or all.")
    ] = None
    map: Annotated[Path | None, Option(help="Draw the clusters on the first two axes.")] = None
    choropleth: Annotated[Path | None, Option(help="Draw the clusters on the map of the file's shapes.")] = None
    cmap: Annotated[str | None, Option(help="A matplotlib colour map for --choropleth, such as YlOrRd.")] = None
    save_rows: Annotated[bool, Option("--save-rows", help="Let the saved model hold row names and values.")] = False
    names: Annotated[list[str] | None, Option(metavar="A,B", help="Name the clusters, in their order.")] = None
    crosstab: CrosstabPath = None
    title: Annotated[str | None, Option(help="The report's heading.")] = None
    resamples: Annotated[
        int | None, Option(min=0, help="For the report's measure of stability: 20 on a small table. 0 skips it.")
    ] = None
    row_names: Annotated[bool, Option("--row-names", help="Let the report or explorer name single rows.")] = False
    hulls: HullsFlag = False
    environment: EnvironmentPath = None
    environment_columns: EnvironmentColumns = None
    environment_sheet: EnvironmentSheet = None
    unit: Annotated[str, Option(help="What the report calls the rows, in the plural: respondents, plots.")] = "rows"


@dataclass
class RefitOptions:
    method: Annotated[
        str | None, Option(help="tree (the default), medoids, modes, prototypes, mixture, breaks or segment.")
    ] = None
    linkage: Annotated[str | None, Option(help="For a tree; ward by default.")] = None
    model: Annotated[Path | None, Option(help="Repeat the fit of this model, which --save wrote.")] = None
