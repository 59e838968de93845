"""Each public function's docstring describes its parameters and what it returns."""

import inspect

import pytest

import gxgscan as gx
from tests.manual.api_page import entries, exported, methods, names_in, parameters, sections


def omissions(function):
    """What a function's docstring lacks, or has too much of."""
    text = sections(function)
    taken = {each.name for each in parameters(function)}
    terms = [term for term, description in entries(text.get("Parameters", "")) if description]
    described = {name.lstrip("*") for term in terms for name in names_in(term)}
    found = [f"{name} is not described" for name in sorted(taken - described)]
    if all(each.kind != each.VAR_KEYWORD for each in parameters(function)):
        found += [f"{name} is no parameter" for name in sorted(described - taken)]
    if "Returns" not in text and inspect.signature(function).return_annotation not in (None, "None"):
        found.append("no Returns")
    return found + ["no summary"] * (not text[""])


@pytest.mark.parametrize("name", gx.__all__)
def test_public_functions_describe_their_parameters_and_what_they_return(name):
    items = exported(name)
    items |= {key: method for each in items.items() for key, method in methods(*each).items()}
    found = {key: omissions(item) for key, item in items.items() if not inspect.isclass(item)}
    assert {key: each for key, each in found.items() if each} == {}


def test_omissions_are_found():
    def function(first, second) -> int:
        """Add.

        Parameters
        ----------
        first, third : int
            Numbers.
        """

    assert omissions(function) == ["second is not described", "third is no parameter", "no Returns"]
