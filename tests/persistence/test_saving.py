import datetime as dt
import json
import pickle
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import pandas as pd
import pytest
from fixture_files import SAVED_DIRECTORY
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import klados as kl
from klados.core.codec import SavedClass, decode_json, encode_json
from klados.persistence.saved_names import SAVED_CLASSES

NUMERIC_COLUMNS = ["income", "televisions", "cars"]
VERSION_1_MODELS = {
    "breaks": lambda table: kl.fisher(table, column="income"),
    "tree": lambda table: kl.agglomerate(table, "average"),
    "cut": lambda table: kl.agglomerate(table, columns=NUMERIC_COLUMNS).cut(k=3),
    "modes": lambda table: kl.kmodes(table, 3, ignore="income"),
    "prototypes": lambda table: kl.kprototypes(table, max_k=4),
    "approximate": lambda table: kl.approximate_ward(table, 12, columns=NUMERIC_COLUMNS).cut(k=3),
}

VERSION_2_MODELS = {
    "medoids": lambda table: kl.kmedoids(table, max_k=4).named({0: "first"}),
    "runs": lambda table: kl.segment(table, 3, columns=NUMERIC_COLUMNS),
    "zones": lambda table: kl.agglomerate(table, connectivity="sequence").cut(k=3, min_size=4),
    "axes": lambda table: kl.agglomerate(kl.ordinate(table, 3, rare=0.05)).cut(k=3),
}
ALL_MODELS = VERSION_1_MODELS | VERSION_2_MODELS

# These have no file in tests/saved.
CURRENT_MODELS = {
    "mixture": lambda table: kl.fit_mixture(table, max_k=2, n_init=1, max_iter=3),
    "typing_tool": lambda table: kl.fit_typing_tool(table, np.arange(35) % 2, max_columns=3, min_columns=3, folds=2),
    "density": lambda table: kl.agglomerate(table, "density", columns=NUMERIC_COLUMNS),
    "noise": lambda table: kl.agglomerate(table, "density", columns=NUMERIC_COLUMNS).cut_density(min_size=4),
    "genie": lambda table: kl.agglomerate(table, "genie", columns=NUMERIC_COLUMNS).cut(k=3),
    "regions": lambda table: kl.agglomerate(table, connectivity="sequence").cut(
        k=2, min_size=16, size_weights=np.full(35, 2)
    ),
    "ratings": lambda table: kl.kprototypes(table, 2, columns=NUMERIC_COLUMNS[1:], types="rating"),
    "cover": lambda table: kl.agglomerate(table, columns=NUMERIC_COLUMNS, types="cover").cut(k=2),
    "sparse": lambda matrix: kl.kprototypes(matrix, 2),
}


def get_partition(model):
    return model.cut(k=4) if isinstance(model, kl.Tree) else model


@pytest.mark.parametrize("name", ALL_MODELS)
def test_models_round_trip_through_json_and_pickle(name, students, tmp_path):
    model = ALL_MODELS[name](students)
    model.save(tmp_path / "model.json", rows=True)
    for restored in kl.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert str(restored) == str(model)
        assert get_partition(restored).members() == get_partition(model).members()
        assert_array_equal(get_partition(restored).predict(students), get_partition(model).predict(students))
        assert restored.plot().has_data()


@pytest.mark.parametrize("name", VERSION_1_MODELS)
def test_format_1_files_load_and_predict(name, students):
    model, expected = (
        get_partition(kl.load(SAVED_DIRECTORY / f"{name}.json")),
        json.loads((SAVED_DIRECTORY / "expected.json").read_text())[name],
    )
    assert [model.labels.tolist(), model.predict(students).tolist()] == expected
    assert model.rows.count == 35
    assert name == "breaks" or model.schema.roles.exclusion_reasons == {"student": "identifier"}


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", ALL_MODELS)
def test_later_formats_load_and_predict(name, version, students):
    directory = SAVED_DIRECTORY / f"version_{version}"
    model = get_partition(kl.load(directory / f"{name}.json"))
    expected = json.loads((directory / "expected.json").read_text())[name]
    assert [model.labels.tolist(), model.predict(students).tolist(), model.is_clear] == expected


@pytest.mark.parametrize("name", [*VERSION_1_MODELS, *(f"version_2/{name}" for name in ALL_MODELS)])
def test_old_files_are_redacted_when_saved_again(name, students, tmp_path):
    old = kl.load(SAVED_DIRECTORY / f"{name}.json")
    old.save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    fields = saved["model"]["value"]
    assert saved["version"] == 3
    assert [fields.get(field) for field in ("row_costs", "margins", "values")] == [None] * 3
    assert fields["rows"]["value"]["names"] is None
    tree = fields.get("tree", saved["model"])["value"]
    if "heights" in tree:
        assert tree["points"] is tree["weights"] is None
        assert np.count_nonzero(tree["heights"]["value"]) < 7
    new = kl.load(tmp_path / "model.json")
    old, new = (model.cut() if isinstance(model, kl.Tree) else model for model in (old, new))
    assert_array_equal(new.labels, old.labels)
    # The seeds of an approximate cut are averaged, which can move a row that lies on a cluster boundary.
    assert np.mean(new.predict(students) == old.predict(students)) >= (0.9 if "approximate" in name else 1)


def test_saved_names_are_pinned():
    """After a rename, map the saved name in SAVED_CLASSES. A new field needs a default and an entry in names.json."""
    expected = json.loads((SAVED_DIRECTORY / "version_3" / "names.json").read_text())
    assert {name: sorted(saved_class.get_fields()) for name, saved_class in SAVED_CLASSES.items()} == expected


def test_renamed_class_and_field_keep_their_saved_names():
    @dataclass
    class Renamed:
        weight: float

    classes = {"Original": SavedClass(Renamed, {"mass": "weight"})}
    saved = {"$": "Original", "value": {"mass": 2.0}}
    assert encode_json(Renamed(2.0), classes) == saved
    assert decode_json(saved, classes) == Renamed(2.0)


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("mahalanobis", {}),
        ("chi_square", {}),
        ("minkowski", {"p": np.inf}),
        ("standardized", {"V": [1, 2, 3]}),
        ("jaccard", {"present": {0: 2}}),
    ],
)
def test_fitted_metric_parameters_are_saved(metric, options, rng, tmp_path):
    table = rng.integers(1, 3, (30, 1)) if metric == "jaccard" else rng.random((30, 3))
    cut = kl.agglomerate(table, metric=metric, **options).cut(k=2)
    cut.save(tmp_path / "model.json")
    assert_array_equal(kl.load(tmp_path / "model.json").predict(table), cut.predict(table))


def test_saved_levels_keep_their_types(tmp_path):
    rows = [
        [dt.date(2020, 1, 1), True, 1.5, "é", dt.timedelta(1)],
        [dt.date(2021, 1, 1), False, np.inf, 7, dt.timedelta(2)],
    ]
    result = kl.kmodes(rows, 2)
    result.save(tmp_path / "model.json")
    assert kl.load(tmp_path / "model.json").centers.equals(result.centers)
    assert_array_equal(kl.load(tmp_path / "model.json").predict(rows), result.labels)


def test_default_file_omits_row_names_and_values(rng, tmp_path):
    table = {"name": [f"person {i}" for i in range(40)], "x": [*rng.random(39), 0.254321]}
    for model, has_names in (
        (kl.fisher(table, 2), False),
        (kl.kprototypes(table, 2), False),
        (kl.agglomerate(table).cut(k=2), False),
    ):
        model.save(tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        assert ("person 7" in text, "0.254321" in text) == (has_names, False)


def test_load_rejects_corrupted_and_newer_files(tmp_path):
    text, path = (SAVED_DIRECTORY / "cut.json").read_text(), tmp_path / "model.json"
    for content, message in (
        (text[:-30], "damaged"),
        (text.replace('"k":3', '"k":2'), "damaged"),
        ("[]", "not a Klados model"),
        (text.replace('"version": 1', '"version": 99'), "Upgrade"),
    ):
        path.write_text(content)
        with pytest.raises(kl.InputError, match=message):
            kl.load(path)


def iterate_entries(value):
    for key in range(min(len(value), 3)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from iterate_entries(value[key])


def count_rejected_edits(text, table, rng, path):
    """Edit one value at a time, with a valid checksum. Any exception but InputError fails the test."""
    rejected_count = 0
    for _ in range(150):
        saved = json.loads(text)
        entries = list(iterate_entries(saved["model"]))
        container, key = entries[rng.integers(len(entries))]
        container[key] = [None, -1, 10**9, 0, "x", [], {}, 0.5][rng.integers(8)]
        write_with_checksum(saved, path)
        try:
            with np.errstate(all="ignore"):
                assert len(get_partition(kl.load(path)).predict(table)) == 35
        except kl.InputError:
            rejected_count += 1
    return rejected_count


def write_with_checksum(saved, path):
    model = json.dumps(saved["model"], sort_keys=True, separators=(",", ":"))
    path.write_text(json.dumps(saved | {"sha256": sha256((saved["kind"] + model).encode()).hexdigest()}))


@pytest.mark.parametrize("name", [*VERSION_1_MODELS, *(f"version_{v}/{name}" for v in (2, 3) for name in ALL_MODELS)])
def test_edited_file_with_valid_checksum_loads_or_raises_input_error(name, students, rng, tmp_path):
    text = (SAVED_DIRECTORY / f"{name}.json").read_text()
    assert count_rejected_edits(text, students, rng, tmp_path / "model.json") > 50


@pytest.mark.parametrize("name", CURRENT_MODELS)
def test_edited_current_file_loads_or_raises_input_error(name, students, rng, tmp_path):
    table, path = csr_array(rng.poisson(2.0, (35, 6))) if name == "sparse" else students, tmp_path / "model.json"
    model = CURRENT_MODELS[name](table)
    model.save(path, **({"rows": True} if name == "density" else {}))
    assert kl.load(path).summary().title == model.summary().title
    assert count_rejected_edits(path.read_text(), table, rng, path) > 50


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["mixture", "genie"])
def test_load_rejects_file_with_lowered_version(name, version, students, tmp_path):
    """The checksum does not cover the version, and a migration would change the predictions."""
    path = tmp_path / "model.json"
    CURRENT_MODELS[name](students).save(path)
    path.write_text(path.read_text().replace('"version": 3', f'"version": {version}'))
    with pytest.raises(kl.InputError, match="damaged"):
        kl.load(path)


@pytest.mark.parametrize(("field", "value"), [("clarity", None), ("masses", -1), ("moved", "x"), ("fitting", [])])
def test_load_rejects_field_of_wrong_type(field, value, tmp_path):
    saved = json.loads((SAVED_DIRECTORY / "version_3" / "cut.json").read_text())
    saved["model"]["value"][field] = value
    write_with_checksum(saved, tmp_path / "model.json")
    with pytest.raises(kl.InputError, match="damaged"):
        kl.load(tmp_path / "model.json")


@pytest.mark.large
@pytest.mark.parametrize("linkage", ["ward", "average", "complete"])
@pytest.mark.parametrize("name", ["hdv2003", "diamonds", "mushroom", "letter"])
def test_cut_predicts_fitted_labels_before_and_after_saving(name, linkage, shared, tmp_path):
    table = shared.read_table(name).sample(1500, seed=0)
    cut = kl.agglomerate(table, linkage).cut(k=6)
    predicted = cut.predict(table)
    agreement = np.mean(predicted == cut.labels)
    assert agreement >= 0.95
    assert f"{agreement:.1%}" in str(cut)
    cut.save(tmp_path / "cut.json")
    assert_array_equal(kl.load(tmp_path / "cut.json").predict(table), predicted)
    assert_array_equal(cut.predict(table, by="rows"), cut.labels)


def test_saved_cut_omits_row_names_and_values(rng, tmp_path):
    table = pd.DataFrame(rng.integers(10**6, 10**7, (200, 2)) + 0.5, [f"person {i}" for i in range(200)], ["x", "y"])
    kl.agglomerate(table, metric="euclidean").cut(k=4).save(tmp_path / "cut.json")
    text = (tmp_path / "cut.json").read_text()
    assert "person" not in text
    assert [value for value in table.to_numpy().flat if json.dumps(value) in text] == []


def test_saved_categories_keep_nanosecond_precision(tmp_path):
    table = pd.DataFrame({"when": pd.Categorical(pd.to_datetime([0, 0, 1, 1, 1]))})
    kl.kmodes(table, 2).save(tmp_path / "model.json")
    assert kl.load(tmp_path / "model.json").predict(table).tolist() == [1, 1, 0, 0, 0]
