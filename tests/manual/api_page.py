"""The text of docs/api.md, made from the public names' signatures and NumPy-style docstrings."""

import ast
import inspect
import re
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from textwrap import dedent, fill

import gxgscan as gx

PAGE = Path(__file__).parents[2] / "docs/api.md"
OPENING = """# Python reference

`import gxgscan as gx`. The library prints nothing. `help(gx.scan)`, and likewise for each name, shows the
same text as this page. Options of the [command line](cli.md) are keyword arguments, mostly of the same name;
`scheme` is `--collapse`."""
TOPICS = {
    "Read": (
        "The manual describes the [genotype files](inputs.md) and the [tables](tables.md).",
        ["read_genotypes", "read_trait", "read_column", "save_variants", "Trait"],
    ),
    "Make features": (
        "The manual describes [gene files and collapsing](genes.md).",
        ["collapse", "snp_features", "join_features", "QcSettings", "Features"],
    ),
    "Analyse": (
        "The manual describes [targeted searches](designs.md#targeted-searches), "
        "[replication](replication.md) and [set tests](sets.md).",
        ["scan", "scan_traits", "Estimate", "replicate", "meta", "set_tests"],
    ),
    "Results": (
        "The manual describes [each table's columns](results.md).",
        ["Result", "TraitResults", "load", "write_report"],
    ),
    "Figures": ("The manual describes [each figure](report.md).", ["plot"]),
    "Simulated studies": ("The manual has [examples](simulation.md#in-python).", ["simulate", "power"]),
    "Errors": (
        "The command line prints the message of a `GxgscanError` and exits with status 2.",
        ["GxgscanError", "InputError", "LimitError", "OutputError"],
    ),
}
"""Each heading's opening sentence and names. A module stands for the names that it exports."""
TABLES = {"Parameters": "Parameter", "Attributes": "Attribute", "Raises": "Error"}


def exported(name):
    """The functions and classes that one name of `gxgscan.__all__` stands for, by their full names."""
    item = attrgetter(name)(gx)
    if not inspect.ismodule(item):
        return {name: item}
    members = {f"{name}.{each}": getattr(item, each) for each in item.__all__}
    return {key: each for key, each in members.items() if inspect.isclass(each) or inspect.isfunction(each)}


def methods(name, item):
    """A class's methods for users, by their full names. They are those whose docstring has a section."""
    own = [key for key in vars(item) if not key.startswith("_")] if inspect.isclass(item) else []
    members = {f"{name}.{key}": getattr(item, key) for key in own}
    return {key: each for key, each in members.items() if inspect.isroutine(each) and len(sections(each)) > 1}


def parameters(function):
    """The parameters that a caller gives, without their annotations."""
    given = inspect.signature(function).parameters.values()
    return [each.replace(annotation=each.empty) for each in given if each.name != "self"]


def sections(item):
    """A docstring's text under each underlined heading. The text before the first is under ""."""
    text = re.sub(r"``(.+?)``", r"`\1`", inspect.cleandoc(item.__doc__ or ""))
    parts = ["", *re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.MULTILINE)]
    return {heading: body.strip("\n") for heading, body in zip(parts[::2], parts[1::2], strict=True)}


def entries(section):
    """Each unindented line of a section, with the indented description below it as one line."""
    found = re.findall(r"^(\S.*)((?:\n(?: .*)?$)*)", section, re.MULTILINE)
    return [(term, " ".join(description.split())) for term, description in found]


def names_in(term):
    """The names in a line such as "geno, mind : float"."""
    return [name.strip() for name in term.partition(" : ")[0].split(",")]


def attributes(item):
    """A class's fields that are followed by a docstring, and its properties that have one."""
    body = ast.parse(dedent(inspect.getsource(item))).body[0].body
    fields = [
        (field.target.id, after.value.value)
        for field, after in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    ]
    properties = [(key, each.__doc__) for key, each in vars(item).items() if inspect.isdatadescriptor(each)]
    return [(key, " ".join(text.split())) for key, text in fields + properties if text and key[0] != "_"]


def table(heading, records):
    lines = [f"| {heading} | |", "|---|---|"]
    for term, description in records:
        kind = term.partition(" : ")[2]
        cells = [", ".join(f"`{name}`" for name in names_in(term)), f"*{kind}.* " * bool(kind) + description]
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


def describe(name, item, level="###"):
    """The blocks of Markdown for one function or class."""
    blocks, text = [f"{level} {name}"], sections(item)
    if inspect.isclass(item) and issubclass(item, Exception):
        bases = " and ".join(f"`{base.__name__}`" for base in item.__bases__)
        return [*blocks, f"{text['']} It is a subclass of {bases}."]
    call = f"{name}{inspect.Signature(parameters(item))}"
    blocks.append(f"```python\n{fill(call, 110, subsequent_indent='    ', break_on_hyphens=False)}\n```")
    blocks.append(text.pop(""))
    if inspect.isclass(item) and (listed := entries(text.pop("Attributes", "")) + attributes(item)):
        blocks.append(table("Attribute", listed))
    for heading, body in text.items():
        if heading in TABLES:
            blocks.append(table(TABLES[heading], entries(body)))
        elif heading in ("Returns", "Yields"):
            blocks += [f"**{heading}** `{term}`. {said}".strip() for term, said in entries(body)]
        else:
            blocks += [f"**{heading}**", f"```pycon\n{body}\n```" if ">>>" in body else body]
    return blocks + [block for each in methods(name, item).items() for block in describe(*each, "####")]


def page():
    contents, blocks = ["| Topic | Names |", "|---|---|"], []
    for topic, (opening, names) in TOPICS.items():
        items = {key: item for name in names for key, item in exported(name).items()}
        links = ", ".join(f"[`{name}`](#{name.lower().replace('.', '')})" for name in items)
        contents.append(f"| {topic} | {links} |")
        blocks += [f"## {topic}", opening, *(block for each in items.items() for block in describe(*each))]
    return "\n\n".join([OPENING, "\n".join(contents), *blocks]) + "\n"
