"""Write the small synthetic datasets that the guides read: `python examples/generate_data.py`.

No row describes a real person, place or gene. The script needs GeoPandas.
"""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyreadstat
import shapely
from scipy.ndimage import gaussian_filter

OUTPUT_DIRECTORY = Path(__file__).parent
ACTIVITY_LABELS = {
    "sport": "Plays a sport",
    "outdoors": "Walks or cycles outdoors",
    "cinema": "Goes to the cinema",
    "concerts": "Goes to concerts",
    "garden": "Works in the garden",
    "crafts": "Does crafts or repairs",
    "tv": "Watches television",
}


def write_survey(rng, file_name, cluster_probabilities, row_count=600):
    """Write an SPSS file in which three clusters of respondents report the frequency of seven activities."""
    labels = rng.choice(3, row_count, p=cluster_probabilities)
    modal_codes = np.array([[3, 3, 2, 1, 1, 1, 1], [1, 2, 3, 3, 1, 1, 2], [1, 1, 1, 1, 3, 3, 3]])[labels]
    codes = np.where(rng.random(modal_codes.shape) < 0.3, rng.integers(1, 4, modal_codes.shape), modal_codes)
    codes[rng.random(modal_codes.shape) < 0.02] = 8
    table = pd.DataFrame(codes, columns=list(ACTIVITY_LABELS))
    table.insert(0, "respondent", np.arange(row_count) + 1001)
    table["age"] = np.clip(rng.normal(np.array([33, 41, 59])[labels], 12), 18, 90).round()
    table["town"] = np.where(rng.random(row_count) < np.array([0.5, 0.8, 0.3])[labels], 1, 2)
    table["weight"] = rng.lognormal(0, 0.3, row_count).round(3)
    frequency_labels = {1: "never", 2: "sometimes", 3: "often", 8: "don't know"}
    pyreadstat.write_sav(
        table,
        OUTPUT_DIRECTORY / file_name,
        column_labels=ACTIVITY_LABELS | {"age": "Age", "town": "Lives in"},
        variable_value_labels=dict.fromkeys(ACTIVITY_LABELS, frequency_labels)
        | {"town": {1: "a town", 2: "the country"}},
        row_compress=True,
    )


def write_vegetation(rng, plot_count=48):
    """Write species counts for plots along a transect, from a marsh through a meadow into a wood."""
    species = [
        "reed",
        "sedge",
        "rush",
        "iris",
        "mint",
        "clover",
        "daisy",
        "yarrow",
        "sorrel",
        "fescue",
        "ivy",
        "fern",
        "oak",
        "hazel",
        "bramble",
        "nettle",
        "moss",
    ]
    gradient = np.repeat([0.0, 1, 2], [13, 20, 15]) + np.linspace(-0.2, 0.2, plot_count)
    optima, niche_widths = np.append(np.repeat([0, 1, 2], 5) + rng.normal(0, 0.2, 15), [1.5, 1]), [0.4] * 15 + [1, 3]
    means = rng.lognormal(1.8, 0.5, len(species)) * np.exp(-(((gradient[:, None] - optima) / niche_widths) ** 2) / 2)
    table = pd.DataFrame(rng.poisson(means * rng.gamma(2, 0.5, means.shape)), columns=species)
    table.insert(0, "metres", 5 * np.arange(plot_count))
    table.insert(0, "plot", [f"P{plot + 1:02}" for plot in range(plot_count)])
    table.to_csv(OUTPUT_DIRECTORY / "vegetation.csv", index=False)
    write_releves(table.set_index("plot")[species])
    write_sites(table["plot"], gradient)


def write_releves(counts):
    """Write the same plots as Braun-Blanquet codes, with a row for each species and layer."""
    codes = np.array(["", "r", "+", "1", "2m", "2a", "2b", "3", "4", "5"])
    indices = np.digitize(counts.T, [1, 2, 3, 5, 7, 10, 14, 20, 30])
    table = pd.DataFrame(codes[indices], columns=list(counts.index))
    layers = {"oak": "tree", "hazel": "shrub", "bramble": "shrub", "moss": "ground"}
    table.insert(0, "layer", [layers.get(name, "herb") for name in counts.columns])
    table.insert(0, "species", ["oak" if name == "ivy" else name for name in counts.columns])  # seedlings
    table.to_csv(OUTPUT_DIRECTORY / "releves.csv", index=False)


def write_sites(plots, gradient):
    """Write the plots' site variables. They have their own generator, which leaves the later datasets unchanged."""
    noise = np.random.default_rng(1).normal(size=(5, len(plots)))
    variables = {
        "moisture": (60 - 15 * gradient + 7 * noise[0]).round(),
        "light": (85 - 45 * (gradient > 1.5) - 15 * (gradient < 0.5) + 9 * noise[1]).round(),
        "pH": (6.2 - 0.4 * gradient + 0.5 * noise[2]).round(1),
        "slope": abs(6 * noise[3]).round(),
        "soil": np.where(gradient + 0.3 * noise[4] < 0.5, "peat", "loam"),
    }
    pd.DataFrame({"plot": plots} | variables).to_csv(OUTPUT_DIRECTORY / "sites.csv", index=False)


def generate_smooth_fields(rng, *shape):
    fields = gaussian_filter(rng.normal(size=shape), (0, shape[1] / 8, shape[1] / 8))
    return fields / fields.std()


def write_spatial_data(rng, district_count=150):
    """Write districts whose incomes rise over the years, and an image with three bands and a masked corner."""
    seed_points = rng.random((district_count, 2)) * 60
    voronoi_cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seed_points), ordered=True))
    geometries = shapely.transform(
        shapely.intersection(voronoi_cells, shapely.box(0, 0, 60, 60)), lambda xy: 1000 * xy + 5e5
    )
    wealth, youth = generate_smooth_fields(rng, 2, 60, 60)[:, *seed_points.astype(int).T] + rng.normal(
        0, 0.25, (2, district_count)
    )
    table = {"district": [f"D{index + 1:03}" for index in range(district_count)]}
    table |= {f"income_{2005 + 10 * step}": np.exp(3 + 0.15 * step + 0.25 * wealth).round(1) for step in range(3)}
    table["under_30"] = (35 + 6 * youth).round(1)
    (OUTPUT_DIRECTORY / "districts.gpkg").unlink(missing_ok=True)
    gpd.GeoDataFrame(table, geometry=geometries, crs="EPSG:32631").to_file(
        OUTPUT_DIRECTORY / "districts.gpkg", SPATIAL_INDEX="NO"
    )
    image = generate_smooth_fields(rng, 3, 48, 64) + rng.normal(0, 0.15, (3, 48, 64))
    image[:, np.add.outer(np.arange(48), np.arange(64)) < 14] = np.nan
    np.save(OUTPUT_DIRECTORY / "image.npy", image.astype(np.float32))


def write_customers(rng, row_count=500):
    labels = rng.choice(3, row_count, p=[0.5, 0.3, 0.2])

    def sample_categories(levels):
        return np.array(levels)[np.where(rng.random(row_count) < 0.75, labels, rng.integers(3, size=row_count))]

    table = {
        "customer_id": np.arange(row_count) + 1,
        "orders": rng.poisson(np.array([3, 18, 7])[labels]) + 1,
        "basket": rng.lognormal(np.log([30, 45, 160])[labels], 0.25).round(2),
        "age": np.where(rng.random(row_count) < 0.05, np.nan, rng.normal(np.array([27, 42, 55])[labels], 7).round()),
        "channel": sample_categories(["app", "shop", "web"]),
        "payment": sample_categories(["wallet", "card", "invoice"]),
    }
    pd.DataFrame(table).to_csv(OUTPUT_DIRECTORY / "customers.csv", index=False, float_format="%g")


def write_embeddings(rng, row_count=600, column_count=48):
    """Write vectors clustered in six topics. The last 30 are near-duplicates of other rows."""
    vectors = rng.normal(size=(6, column_count))[rng.integers(6, size=row_count)] + rng.normal(
        size=(row_count, column_count)
    )
    vectors[-30:] = vectors[rng.integers(40, size=30)] + rng.normal(0, 0.05, (30, column_count))
    np.save(OUTPUT_DIRECTORY / "embeddings.npy", vectors.astype(np.float16))


def write_tickets(rng, row_count=600):
    """Write short support tickets on five topics. Each joins a subject and a problem, between common phrases."""
    topics = [
        ("invoice|refund|card payment|monthly bill", "was charged twice|shows the wrong amount|is overdue"),
        ("password|login|account|reset link", "is locked|has expired|is rejected at sign-in"),
        ("parcel|delivery|courier|tracking number", "never arrived|is three days late|went to another address"),
        ("app|phone update|camera|screen", "crashes on launch|freezes|drains the battery"),
        ("jacket|shoes|size|zip", "is too small|came torn|needs an exchange"),
    ]
    openings = ["Hello, my", "Please help: the", "Hi team, our", "Urgent: my", "Since yesterday the"]
    closings = ["", " Thanks.", " Please call me.", " This is the second time.", " Any news?"]
    texts = []
    for topic in rng.choice(len(topics), row_count, p=[0.3, 0.25, 0.2, 0.15, 0.1]):
        subjects, problems = (rng.choice(phrases.split("|"), 2, replace=False) for phrases in topics[topic])
        first, second = (f"{subject} {problem}" for subject, problem in zip(subjects, problems))
        texts.append(f"{rng.choice(openings)} {first}, and the {second}.{rng.choice(closings)}")
    pd.DataFrame({"ticket_id": np.arange(row_count) + 1, "text": texts}).to_csv(
        OUTPUT_DIRECTORY / "tickets.csv", index=False
    )


def write_expression(rng, gene_count=300, sample_count=18):
    """Write the expression of five gene modules in three tissues, with unassigned genes and 1% missing values."""
    tissue, sample_names = np.arange(sample_count) % 3, [f"S{sample + 1:02}" for sample in range(sample_count)]
    is_treated = np.arange(sample_count) >= sample_count // 2
    patterns = 2.0 * np.array([tissue == 0, tissue == 1, tissue == 2, is_treated, ~is_treated, tissue < 0])
    values = patterns[rng.choice(6, gene_count, p=[0.25, 0.2, 0.15, 0.15, 0.15, 0.1])]
    values += rng.normal(0, 0.6, values.shape) + rng.normal(8, 2, (gene_count, 1))
    values[rng.random(values.shape) < 0.01] = np.nan
    index = pd.Index([f"G{gene + 1:03}" for gene in range(gene_count)], name="gene")
    pd.DataFrame(values.round(2), index, sample_names).to_csv(OUTPUT_DIRECTORY / "expression.csv")
    sample_metadata = {
        "tissue": np.array(["brain", "liver", "muscle"])[tissue],
        "treatment": np.where(is_treated, "drug", "control"),
    }
    pd.DataFrame({"sample": sample_names} | sample_metadata).to_csv(OUTPUT_DIRECTORY / "samples.csv", index=False)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    write_survey(rng, "wave1.sav", [0.3, 0.3, 0.4])
    write_survey(rng, "wave2.sav", [0.4, 0.3, 0.3])
    for write_dataset in write_vegetation, write_spatial_data, write_customers, write_embeddings, write_expression:
        write_dataset(rng)
    write_tickets(np.random.default_rng(0))
