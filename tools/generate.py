"""Rewrite the files that are made from the code. A test checks that they are current."""

import inspect
import os
import subprocess
import sys
from pathlib import Path

import typer

from climens.cli.main import build_app
from climens.sample import write_sample

ROOT = Path(__file__).parent.parent
COMPLETIONS = {"bash": "climens.bash", "zsh": "_climens", "fish": "climens.fish"}
SHARED_PANELS = ("Writing", "Resources")
INTRODUCTION = """# Commands

Generated from the command line by `make generated`.

Results go to stdout; notices and progress go to stderr. Nothing ever prompts.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 1 | Failure, such as a full disk or a sampler that did not converge |
| 2 | Wrong usage, or the output exists and neither `-O` nor `--update` was given |
| 3 | Unusable input |
| 4 | A `--require` condition of `evaluate` is not met |
"""


def completion(shell: str) -> str:
    """The completion script that the installed command prints."""
    program = Path(sys.executable).with_name("climens")
    environment = os.environ | {"_CLIMENS_COMPLETE": f"source_{shell}"}
    done = subprocess.run([program], env=environment, capture_output=True, text=True, check=True)
    return done.stdout.strip() + "\n"


def _row(parameter) -> str:
    if parameter.param_type_name == "argument":
        spelled = parameter.name.upper() + ("..." if parameter.nargs == -1 else "")
    else:
        takes_value = not parameter.is_flag
        value = f" {parameter.metavar or parameter.name.upper()}" if takes_value else ""
        spelled = ", ".join(sorted(parameter.opts, key=len)) + value
    default = "required" if parameter.required else parameter.default or ""
    cells = (f"`{spelled}`", parameter.help or "", str(default))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _table(parameters) -> str:
    return "\n".join(["| | Meaning | Default |", "|---|---|---|", *map(_row, parameters)]) + "\n"


def commands_page() -> str:
    """The reference of all commands, in Markdown."""
    sections, shared = [], {}
    for name, command in typer.main.get_command(build_app()).commands.items():
        summary, _, example = inspect.cleandoc(command.help).partition("Example:")
        own, common = [], []
        for parameter in command.params:
            is_shared = parameter.rich_help_panel in SHARED_PANELS or parameter.name == "silent"
            (common if is_shared else own).append(parameter)
        shared |= {parameter.name: parameter for parameter in common}
        names = ", ".join(f"`{max(parameter.opts, key=len)}`" for parameter in common)
        also = f"\nShared options: {names}.\n" if common else ""
        usage = f"```sh\n{example.strip()}\n```"
        sections.append(f"## {name}\n\n{summary.strip()}\n\n{usage}\n\n{_table(own)}{also}")
    return "\n".join([INTRODUCTION, f"## Shared options\n\n{_table(shared.values())}", *sections])


def texts() -> dict[Path, str]:
    """Each generated text file, and what it should hold."""
    scripts = {
        ROOT / "completions" / name: completion(shell) for shell, name in COMPLETIONS.items()
    }
    return scripts | {ROOT / "docs" / "commands.md": commands_page()}


if __name__ == "__main__":
    for path, text in texts().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    write_sample(ROOT / "sample_data")
