import doctest
import inspect
from importlib import import_module

import pytest
from fixture_files import ROOT

import klados as kl
from klados import compat, estimators
from klados.plot.dendrogram import dendrogram


def import_modules_with_examples():
    for path in sorted((ROOT / "src").glob("klados/**/*.py")):
        if ">>>" in path.read_text("utf-8"):
            yield import_module(
                ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
            )


def list_public_members(module):
    """Return the public members that `module` or one of its submodules defines."""
    members = [member for name, member in vars(module).items() if not name.startswith("_")]
    return [member for member in members if getattr(member, "__module__", "").startswith(module.__name__)]


DOCTESTS = [
    test
    for module in import_modules_with_examples()
    for test in doctest.DocTestFinder().find(module, globs={"kl": kl})
    if test.examples
]
FUNCTIONS = [member for name in kl.__all__ if not inspect.isclass(member := getattr(kl, name))]
PUBLIC_MEMBERS = [*FUNCTIONS, *list_public_members(compat), *list_public_members(estimators), dendrogram]


def test_public_members_include_estimators_and_compat_functions():
    expected = {"Agglomerative", "FisherBreaks", "KMedoids", "KModes", "KPrototypes", "MixtureModel", "Ordinator"}
    assert {member.__name__ for member in list_public_members(estimators)} == expected
    assert compat.linkage in list_public_members(compat)


@pytest.mark.parametrize("test", DOCTESTS, ids=lambda test: test.name)
def test_docstring_example_passes(test, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    report = []
    failure_count, _ = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not failure_count, "".join(report)


@pytest.mark.parametrize("member", PUBLIC_MEMBERS, ids=lambda member: member.__name__)
def test_public_docstring_has_example_arguments_and_return_value(member):
    text = inspect.cleandoc(member.__doc__)
    assert f"{member.__module__}.{member.__name__}" in {test.name for test in DOCTESTS}, "The docstring has no example."
    assert "\nArgs:\n" in text
    assert "\nReturns:\n" in text or inspect.isclass(member)
    documented_names = {line.partition(":")[0].strip(" *") for line in text.splitlines()}
    assert set(inspect.signature(member).parameters) - documented_names == set()
