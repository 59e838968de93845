"""The library's errors name a setting by its Python keyword, which the command line rewrites."""

import ast
import dataclasses
import fnmatch
import inspect
import re
from functools import cache
from pathlib import Path

from typer.main import get_command

import gxgscan as gx
from gxgscan import settings
from gxgscan.cli import build_app
from tests.manual.api_page import exported, methods, parameters

SOURCE = Path(gx.__file__).parent
WHOLE_COMMAND = r"\b(gxgscan [a-z]+|plink[\d.]*|bcftools [a-z]+)( (--?[\w-]+|[A-Z.]+|\{\}))+"
"""A command to type, such as "plink --make-bed", keeps its options."""


@cache
def library():
    paths = [path for path in sorted(SOURCE.rglob("*.py")) if path.relative_to(SOURCE).parts[0] != "cli"]
    return {path.relative_to(SOURCE): ast.parse(path.read_text(encoding="utf-8")) for path in paths}


def strings(node):
    """The strings in some code, apart from docstrings. An f-string has {} for each of its values."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in node.values)
        for part in node.values:
            yield from strings(part.value) if isinstance(part, ast.FormattedValue) else ()
    elif isinstance(node, ast.Constant):
        yield from [node.value] if isinstance(node.value, str) else ()
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from strings(child)


def error_texts(module):
    """The strings from which a module makes its errors, directly or through a variable."""
    for scope in (node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)):
        nodes = list(ast.walk(scope))
        errors = [node for node in nodes if isinstance(node, ast.Raise) or makes_error(node)]
        used = {node.id for error in errors for node in ast.walk(error) if isinstance(node, ast.Name)}
        assignments = [node for node in [*module.body, *nodes] if isinstance(node, ast.Assign)]
        variables = [node for node in assignments if ast.unparse(node.targets[0]) in used]
        yield from (text for node in errors + variables for text in strings(node))


def makes_error(node):
    return isinstance(node, ast.Call) and ast.unparse(node.func).lower().endswith("error")


def options_named(module):
    texts = set(error_texts(module))
    return sorted(text for text in texts if re.search(r"--[a-z]", re.sub(WHOLE_COMMAND, "", text)))


@cache
def keywords():
    """The parameters of the public functions, the fields of the settings, and the options."""
    items = {key: item for name in gx.__all__ for key, item in exported(name).items()}
    items |= {key: method for each in items.items() for key, method in methods(*each).items()}
    classes = [each for each in [*items.values(), *vars(settings).values()] if dataclasses.is_dataclass(each)]
    options = [each for command in get_command(build_app()).commands.values() for each in command.params]
    return {
        *(each.name for item in items.values() if not inspect.isclass(item) for each in parameters(item)),
        *(field.name for each in classes for field in dataclasses.fields(each)),
        *(flag.lstrip("-").replace("-", "_") for option in options for flag in option.opts),
    }


def unknown_keywords(module):
    named = {name for text in strings(module) for name in re.findall(r"`([^`=]+)[^`]*`", text)}
    return sorted(name for name in named if not fnmatch.filter(keywords(), name.replace("{}", "*")))


def test_no_error_names_a_command_line_option():
    assert {str(path): found for path, module in library().items() if (found := options_named(module))} == {}


def test_everything_in_backticks_is_a_keyword():
    found = {str(path): unknown_keywords(module) for path, module in library().items()}
    assert {path: names for path, names in found.items() if names} == {}


def test_both_faults_are_found():
    module = ast.parse(
        """
ADVICE = "Give --screen."
def check(n):
    '''A docstring may name `anything`.'''
    reason = "too rare (--maf)"
    raise InputError(f"Raise `max_mav` or `order={n}`, or run plink --make-bed. {ADVICE} Or --top {n}?")
"""
    )
    assert [text[-9:] for text in options_named(module)] == ["--screen.", "--top {}?"]
    assert unknown_keywords(module) == ["max_mav"]
