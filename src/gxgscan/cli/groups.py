"""Makes a command's options from classes of settings, so that each setting is declared once."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from typer import Option
from typer.core import TyperCommand

from gxgscan.errors import InputError
from gxgscan.settings import Help, as_tuple

Keywords = dict[str, Any]
"""The options of a group that were given, by their Python keywords."""

_RENAMED = {
    "scheme": "collapse",
    "orders": "order",
    "n_permutations": "permutations",
    "max_memory_gb": "max-memory",
    "client": "scheduler",
    "estimate": "structure",
}


def option_name(keyword: str) -> str:
    """Return the option, without its leading dashes, that stands for a Python keyword."""
    return _RENAMED.get(keyword, keyword.replace("_", "-"))


@dataclass(frozen=True, eq=False)
class Group:
    """A settings class as options. A command takes them as `Annotated[Keywords, Group(...)]`."""

    settings: Any
    """The class, or an object of it whose values the help shows as the defaults."""
    heading: str = "Options"
    without: Collection[str] = ()
    show_defaults: bool = True

    def parameters(self) -> Iterator[inspect.Parameter]:
        kind = self.settings if isinstance(self.settings, type) else type(self.settings)
        for name, hint in get_type_hints(kind, localns={"Client": Any}, include_extras=True).items():
            if get_origin(hint) is Annotated and name not in self.without:
                annotation = self._as_option(name, *get_args(hint))
                yield inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
                )

    def given(self, values: dict[str, Any]) -> Keywords:
        """Return the options that were typed. A flag stands for the opposite of its default."""
        typed = {each.name: values[each.name] for each in self.parameters() if values[each.name] is not None}
        return {
            name: not getattr(self.settings, name) if value is True else value
            for name, value in typed.items()
        }

    def _as_option(self, name: str, held: Any, shown: Help) -> Any:
        default, text = getattr(self.settings, name), shown.text
        if get_origin(held) in (Union, UnionType):
            held = next(each for each in get_args(held) if each is not NoneType)
        typed = shown.typed_as or (list[get_args(held)[0]] if ... in get_args(held) else held)  # type: ignore[misc]
        if self.show_defaults and default not in (None, ()) and held is not bool:
            separator = "," if get_origin(typed) is list else " "
            values = default if isinstance(default, tuple) else [default]
            text += (
                f" [default: {separator.join(f'{v:g}' if isinstance(v, float) else str(v) for v in values)}]"
            )
        flag = f"--{'no-' * (default is True)}{option_name(name)}"
        option = Option(
            flag, metavar=shown.placeholder or None, help=text, rich_help_panel=shown.heading or self.heading
        )
        return Annotated[typed | None, option]


def flatten_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each group of a command as single options, and gather them again for the call.

    A parameter is a group if it is annotated with a `Group`, or with a dataclass of further parameters.
    """

    def call(**values: Any) -> None:
        _call_with_groups(command, values)

    parameters = list(_flat_parameters(command))
    call.__doc__ = command.__doc__
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    return call


def _parameters(target: Any) -> Iterator[tuple[inspect.Parameter, Group | None]]:
    for each in inspect.signature(target, eval_str=True).parameters.values():
        yield each, next((mark for mark in get_args(each.annotation) if isinstance(mark, Group)), None)


def _flat_parameters(target: Any) -> Iterator[inspect.Parameter]:
    for each, group in _parameters(target):
        if group:
            yield from group.parameters()
        elif is_dataclass(each.annotation):
            yield from _flat_parameters(each.annotation)
        else:
            yield each.replace(kind=each.KEYWORD_ONLY)


def _call_with_groups(target: Any, values: dict[str, Any]) -> Any:
    def argument(each: inspect.Parameter, group: Group | None) -> Any:
        if group:
            return group.given(values)
        return (
            _call_with_groups(each.annotation, values) if is_dataclass(each.annotation) else values[each.name]
        )

    return target(**{each.name: argument(each, group) for each, group in _parameters(target)})


class SectionedCommand(TyperCommand):
    """A command that ignores nothing that was typed, and has plain-text help with a heading per group.

    Typer's own panels take longer to import than to read.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """An option that is declared as a list adds up when it is repeated. Any other is refused.

        So is an empty value, which is what a script passes for a variable that was never set. Only
        `--covariates` may be empty, to ask for none.
        """
        values, _, typed = self.make_parser(ctx).parse_args(args=list(args))
        for option, times in Counter(typed).items():
            if times > 1 and not option.multiple and not option.is_eager:
                raise InputError(f"{option.opts[0]} was given {times} times. Give it once.")
            if option.name != "covariates" and "" in as_tuple(values.get(option.name or "")):
                raise InputError(f"{option.opts[0]} was given an empty value. Fill it in, or leave it out.")
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return [*(each.metavar or each.name or "" for each in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        for heading, records in help_sections(self, ctx).items():
            with formatter.section(heading):
                formatter.write_dl(records)


def help_sections(command: TyperCommand, context: Any) -> dict[str, list[tuple[str, str]]]:
    """Return the names and help of each argument and option, by heading."""
    sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
    for each in command.get_params(context):
        names, text = each.get_help_record(context) or ("", "")
        if each.param_type_name == "argument":
            sections["Arguments"].append((each.metavar or names, text))
        elif names:
            sections.setdefault(getattr(each, "rich_help_panel", None) or "Options", []).append((names, text))
    return {heading: records for heading, records in sections.items() if records}


def with_options(message: str) -> str:
    """Rewrite the Python keywords in a message, such as `max_maf`, as the command line's options."""

    def option(found: re.Match[str]) -> str:
        keyword, value = found.groups()
        name = option_name(keyword)
        return (
            f"--no-{name}"
            if value == "False"
            else f"--{name}"
            if value in (None, "True")
            else f"--{name} {value}"
        )

    return re.sub(r'`([a-z_]+)(?:="?([^`"]*)"?)?`', option, message)
