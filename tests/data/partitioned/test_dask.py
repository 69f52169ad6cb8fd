import os
import pickle
import re
import signal
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import klados as kl
from klados.methods.breaks import dask_driver as partitioned

pytestmark = pytest.mark.large


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def survey(rng):
    truth = rng.integers(3, size=3000)
    frame = pd.DataFrame(
        {
            f"q{j}": np.array(list("abcd"))[np.where(rng.random(3000) < 0.4, rng.integers(4, size=3000), truth)]
            for j in range(5)
        }
    )
    frame = frame.assign(x=truth + rng.normal(size=3000), w=rng.uniform(0, 2, 3000))
    frame.loc[2990:, "q0"], frame.loc[:799, "q1"], frame.loc[5::50, "x"], frame.loc[800:1499, "w"] = (
        "only here",
        None,
        np.nan,
        0,
    )
    return frame


def to_dask_frame(frame):
    pieces = [frame.iloc[start:stop] for start, stop in [(0, 0), (0, 800), (800, 1500), (1500, 1500), (1500, 3000)]]
    return dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=frame.iloc[:0])


@pytest.mark.parametrize("max_gathered_count", [4_000_000, 50])
@pytest.mark.parametrize("shape", ["skewed", "far groups", "ties"])
def test_array_breaks_match_in_memory(shape, max_gathered_count, client, monkeypatch, rng):
    monkeypatch.setattr(partitioned, "_MAX_GATHERED_VALUES", max_gathered_count)
    monkeypatch.setattr(partitioned, "_MIN_PIECE_COUNT", 256)
    raster = {
        "skewed": rng.lognormal(0, 2, (300, 200)),
        "far groups": rng.choice([0, 9, 1e10, 1e10 + 7], (300, 200)) + rng.normal(size=(300, 200)),
        "ties": rng.poisson(9, (300, 200)) * 1.0,
    }[shape]
    raster[:100, :90] = np.nan
    for k, weights in (6, None), (None, rng.random(raster.shape)):
        lazy, exact = (
            kl.fisher(da.from_array(raster, (100, 90)), k, weights=weights),
            kl.fisher(raster, k, weights=weights),
        )
        assert isinstance(lazy.labels, da.Array)
        assert_array_equal(lazy.labels.compute(), exact.labels)
        assert_array_equal(lazy.edges, exact.edges)
        assert lazy.within == pytest.approx(exact.within, rel=1e-12)


def test_frame_breaks_match_in_memory(client, survey, tmp_path):
    lazy, exact = (kl.fisher(data, 4, column="x", weights="w") for data in (to_dask_frame(survey), survey))
    assert str(lazy) == re.sub("As many .*\n", "", str(exact))
    assert kl.fisher(to_dask_frame(survey)["x"], 3).within == pytest.approx(kl.fisher(survey["x"], 3).within)
    assert_allclose(lazy.histogram.get()[0], exact.histogram.get()[0])
    assert_array_equal(lazy.labels.compute().index, survey.index)
    lazy.save(tmp_path / "model.json")
    assert_array_equal(kl.load(tmp_path / "model.json").predict(to_dask_frame(survey)).compute(), exact.labels)


@pytest.mark.parametrize(("method", "ignore"), [(kl.kmodes, "x"), (kl.kprototypes, None)])
@pytest.mark.parametrize("missing", ["skip", "level"])
def test_batch_passes_match_in_memory(method, ignore, missing, client, survey):
    options = {
        "init": survey.iloc[[1600, 1700, 1700, 2995]],
        "algorithm": "batch",
        "weights": "w",
        "ignore": ignore,
        "missing": missing,
    }
    lazy, exact = method(to_dask_frame(survey), **options), method(survey, **options)
    assert_array_equal(lazy.labels.compute(), exact.labels)
    assert_array_equal(lazy.sizes, exact.sizes)
    assert_allclose(lazy.row_costs.compute(), exact.row_costs, atol=1e-9)
    assert lazy.cost == pytest.approx(exact.cost)
    pd.testing.assert_frame_equal(lazy.centers, exact.centers)


def test_default_search_on_an_array(client, rng):
    table = np.where(rng.random((4000, 8)) < 0.2, rng.integers(5, size=(4000, 8)), np.arange(4000)[:, None] % 3)
    lazy = kl.kmodes(da.from_array(table, (900, 3)), max_k=4)
    assert (lazy.k, lazy.cost) == (3, kl.kmodes(table, 3).cost)


def test_description_matches_in_memory(client, survey):
    labels = kl.kmodes(survey, 3, ignore=["x", "w"]).labels
    for by in labels, "q0":
        lazy, exact = (kl.describe(data, by, weights="w") for data in (to_dask_frame(survey), survey))
        for name in "levels", "numbers", "typical":
            pd.testing.assert_frame_equal(getattr(lazy, name), getattr(exact, name))


def test_approximate_ward(client, rng):
    table = rng.normal(size=(20_000, 2)) + 6 * rng.integers(0, 3, (20_000, 2))
    exact = np.square(kl.agglomerate(table).heights[:-8]).sum() / 2
    for data in table, da.from_array(table, (3000, 2)):
        cut = kl.approximate_ward(data, 300).cut(k=9)
        labels = np.asarray(cut.labels)
        assert cut.within == pytest.approx(
            sum(table[labels == c].var(axis=0).sum() * size for c, size in enumerate(cut.sizes))
        )
        assert cut.within < 1.03 * exact
        assert "Approximate" in str(cut)


def test_invalid_value_is_located(client):
    with pytest.raises(kl.InputError, match="partition 1: Row 1 is infinite"):
        kl.fisher(da.from_array(np.array([1, 2, 3, np.inf]), 2), 2)


def test_command_line(client, cli, survey):
    to_dask_frame(survey).to_parquet("input_directory", write_index=False)
    survey.to_parquet("whole.parquet")
    address, expected = (
        client.scheduler.address,
        cli("breaks", "whole.parquet", "--column", "x", "-k", 3, "--json").json["labels"],
    )
    assert (
        cli(
            "breaks",
            "input_directory",
            "--column",
            "x",
            "-k",
            3,
            "--scheduler",
            address,
            "-o",
            "out",
            "--report",
            "r.html",
        ).code
        == 0
    )
    assert pd.read_parquet("out")["cluster"].tolist() == expected
    assert (
        cli("modes", "input_directory", "--ignore", "w", "-k", 3, "--workers", 1, "--json").json["method"]
        == "k-prototypes"
    )
    assert "--approximate" in cli("tree", "input_directory", "--scheduler", address).err
    assert "Cluster a" in cli("describe", "input_directory", "--by", "q2", "--scheduler", address).out


def test_killed_worker_does_not_change_result(client, rng, tmp_path):
    table, marker = rng.normal(size=(6000, 2)) + 5 * rng.integers(2, size=(6000, 2)), tmp_path / "killed"
    options, worker_pid = {"init": table[:4], "algorithm": "batch"}, next(iter(client.run(os.getpid).values()))

    def kill_worker_in_second_pass(stage, fraction):
        passes.append(stage)
        if passes.count("Passing over the partitions") == 2 and not marker.exists():
            os.kill(worker_pid, signal.SIGKILL)
            Path(marker).touch()

    passes = []
    with kl.progress(kill_worker_in_second_pass):
        labels = kl.kprototypes(da.from_array(table, (500, 2)), **options).labels.compute()
    client.wait_for_workers(2, timeout=120)  # closing the cluster while a worker restarts can hang
    assert marker.exists()
    assert_array_equal(labels, kl.kprototypes(table, **options).labels)


def test_weights_need_not_be_chunked_like_the_rows(rng):
    values, weights = rng.normal(size=600), rng.uniform(1, 5, 600)
    frame = dd.from_pandas(pd.DataFrame({"x": values}), npartitions=4)
    lazy = kl.fisher(frame, 3, weights=da.from_array(weights, 170))
    assert_allclose(lazy.edges, kl.fisher(values, 3, weights=weights).edges)
    assert_allclose(pickle.loads(pickle.dumps(lazy)).edges, lazy.edges)
