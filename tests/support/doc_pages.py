"""Extracts the code blocks of a documentation page, and runs them."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


def to_anchor(heading):
    """Return the link anchor that GitHub derives from the text of ``heading``."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def read_page(page):
    """Return the text of ``page``, or of one section if ``page`` has the form ``path#anchor``."""
    path, _, anchor = page.partition("#")
    text = (ROOT / path).read_text(encoding="utf-8")
    if not anchor:
        return text
    headings = re.finditer(r"^(#+) (.*)", text, re.MULTILINE)
    [heading] = [match for match in headings if to_anchor(match[2]) == anchor]
    next_heading = re.compile(rf"^#{{1,{len(heading[1])}}} ", re.MULTILINE)
    return next_heading.split(text[heading.end() :])[0]


def read_code_blocks(page):
    """Return the language and the text of each fenced code block of ``page``, in order."""
    return re.findall(r"^```(\w+)\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE)


def build_page_script(page):
    """Build a script that runs the shell and Python blocks, and saves TOML as plant.toml."""
    templates = {
        "sh": "{}",
        "python": "python - <<'END'\n{}END\n",
        "toml": "cat > plant.toml <<'END'\n{}END\n",
    }
    return "".join(
        templates[language].format(text)
        for language, text in read_code_blocks(page)
        if language in templates
    )


def run_script(script, directory, **variables):
    """Run a shell script, kill its background processes, and return its output."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("JUDDER_")}
    env |= {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}", "COLUMNS": "200"}
    with tempfile.TemporaryFile("w+") as log:
        shell = subprocess.Popen(
            ["bash", "-ec", script],
            cwd=directory,
            env=env | variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            process_group=0,
        )
        try:
            shell.wait(timeout=900)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        log.seek(0)
        output = log.read()
    assert shell.returncode == 0, output
    return output


def assert_sample_output(page, output):
    """Assert that ``output`` has each line of the page's text blocks, ignoring column widths."""
    printed = " ".join(output.split())
    for line in (
        line
        for language, text in read_code_blocks(page)
        if language == "text"
        for line in text.splitlines()
    ):
        assert " ".join(line.split()) in printed, output
