"""Let a command take a dataclass of options, so that shared options are declared once."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from typer.core import TyperCommand


def flatten_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter as options, and gather them again for the call."""

    def call(**values: Any) -> None:
        _call_with_groups(command, values)

    parameters = _flat_parameters(command)
    call.__doc__ = command.__doc__
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


def _flat_parameters(target: Any) -> list[inspect.Parameter]:
    flat = []
    for each in inspect.signature(target, eval_str=True).parameters.values():
        if is_dataclass(each.annotation):
            flat += _flat_parameters(each.annotation)
        else:
            flat.append(each.replace(kind=each.KEYWORD_ONLY))
    return flat


def _call_with_groups(target: Any, values: dict[str, Any]) -> Any:
    arguments = {
        name: _call_with_groups(each.annotation, values) if is_dataclass(each.annotation) else values[name]
        for name, each in inspect.signature(target, eval_str=True).parameters.items()
    }
    return target(**arguments)


class SectionedCommand(TyperCommand):
    """Plain-text help with a heading per group. Typer's own panels take longer to import than to read."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return [*(each.metavar or each.name or "" for each in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for heading, records in help_sections(self, ctx).items():
            with formatter.section(heading):
                formatter.write_dl(records)


def help_sections(command: TyperCommand, context: Any) -> dict[str, list[tuple[str, str]]]:
    """The names and help of each argument and option, by heading."""
    sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
    for each in command.get_params(context):
        names, text = each.get_help_record(context) or ("", "")
        if each.param_type_name == "argument":
            sections["Arguments"].append((each.metavar or names, text))
        elif names:
            sections.setdefault(getattr(each, "rich_help_panel", None) or "Options", []).append((names, text))
    return {heading: records for heading, records in sections.items() if records}
