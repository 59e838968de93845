"""The text of docs/cli.md, made from the commands' own help."""

from pathlib import Path

from typer.main import get_command

from gxgscan.cli import build_app
from gxgscan.cli.groups import help_sections

PAGE = Path(__file__).parents[2] / "docs/cli.md"
OPENING = """# Command-line reference

`gxgscan COMMAND --help` prints the same. Progress and messages go to stderr, and the summary to stdout.

| Exit status | Meaning |
|---|---|
| 0 | Done, whether or not anything was found |
| 2 | Bad input, or results that cannot be written. One message gives the cause and the fix. |
| 130 | Stopped by Ctrl-C or SIGTERM |
"""


def table(heading, records):
    cells = [[f"`{names}`", " ".join(text.split())] for names, text in records if names != "-h, --help"]
    rows = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells]
    return "\n".join([f"| {heading} | |", "|---|---|", *rows, ""])


def page():
    blocks, first_use = [OPENING], {}
    for name, command in get_command(build_app()).commands.items():
        context = command.context_class(command, help_option_names=["-h", "--help"])
        usage = " ".join(command.collect_usage_pieces(context))
        blocks += [f"## {name}\n", f"`gxgscan {name} {usage}`\n", command.help + "\n"]
        shared = []
        for heading, records in help_sections(command, context).items():
            text = table(heading, records)
            if first_use.setdefault(text, name) == name or heading in ("Arguments", "Options"):
                blocks.append(text)
            else:
                shared.append(f"- {heading}: as for [`{first_use[text]}`](#{first_use[text]})\n")
        blocks += ["".join(shared)] * bool(shared)
    return "\n".join(blocks)
