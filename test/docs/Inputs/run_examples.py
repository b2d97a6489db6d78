"""Runs the examples in Markdown pages. Usage: run_examples.py SCRATCH PAGE...

Each page runs from top to bottom in a fresh folder, in which `docs` leads to
the folder of the page. The word after a code fence says what becomes of it:

    plait       A module. It must verify, and print the same when read back.
    error       What `plait-opt` refuses the `plait` block before it with.
    console     Lines after `$ ` run in bash. The others are what they print;
                a command may fail only if it is shown to print `error:`.
    python      Runs, sharing its variables with the page's earlier blocks.
    output      What the `python` block before it prints.

Other blocks are not run. `title="NAME"` after any word saves the block as that
file. A `plait` block with a title is checked only by the commands that use it,
so it may be a schedule for another file.

In expected text, white space does not count and `...` stands for anything.
"""

import contextlib
import io
import re
import shutil
import subprocess
import sys
import textwrap
import traceback
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"^ *```(\w*)([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


class ExampleError(Exception):
    """An example does not do what its page says."""


@dataclass
class Block:
    language: str
    title: str | None
    text: str
    line: int


def blocks_of(page: str) -> list[Block]:
    blocks = []
    for fence in FENCE.finditer(page):
        title = re.search(r'title="([^"]+)"', fence[2])
        line = page.count("\n", 0, fence.start()) + 1
        blocks.append(Block(fence[1], title[1] if title else None, textwrap.dedent(fence[3]), line))
    return blocks


def expect(expected: str, actual: str) -> None:
    parts = ["".join(part.split()) for part in expected.split("...")]
    if not re.fullmatch(".*".join(map(re.escape, parts)), "".join(actual.split())):
        raise ExampleError(f"expected:\n{expected}\nbut got:\n{actual}")


def run(command: str, stdin: str = "", may_fail: bool = False) -> str:
    result = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    if result.returncode != 0 and not may_fail:
        raise ExampleError(f"`{command}` gave status {result.returncode}:\n{result.stdout}")
    return result.stdout


def check_module(text: str, error: str | None) -> None:
    if error is None:
        run("plait-opt -o printed.plait", text)
        expect(run("plait-opt", text), run("plait-opt printed.plait"))
    else:
        place_and_message = run("! plait-opt", text).splitlines()[0]
        expect("..." + error, place_and_message)


def check_session(text: str) -> None:
    _, *parts = COMMAND.split(text)
    for command, output in zip(parts[::2], parts[1::2], strict=True):
        expect(output, run(command, may_fail="error:" in output))


def check_python(text: str, output: str | None, variables: dict[str, object]) -> None:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(text, variables)
        except Exception:
            raise ExampleError(traceback.format_exc()) from None
    if output is not None:
        expect(output, printed.getvalue())


def check_block(block: Block, following: dict[str, str], variables: dict[str, object]) -> None:
    if block.title:
        Path(block.title).write_text(block.text)
    elif block.language == "plait":
        check_module(block.text, following.get("error"))
    elif block.language == "console":
        check_session(block.text)
    elif block.language == "python":
        check_python(block.text, following.get("output"), variables)


def check_page(page: Path, folder: Path) -> bool:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "docs").symlink_to(page.parent)
    blocks = blocks_of(page.read_text())
    variables: dict[str, object] = {"__name__": "__main__"}
    passed = True
    for position, block in enumerate(blocks):
        following = {after.language: after.text for after in blocks[position + 1 : position + 2]}
        try:
            with contextlib.chdir(folder):
                check_block(block, following, variables)
        except ExampleError as error:
            print(f"{page}:{block.line}: {error}")
            passed = False
    return passed


def main() -> int:
    scratch, *pages = (Path(argument).resolve() for argument in sys.argv[1:])
    results = [check_page(page, scratch / page.stem) for page in pages]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
