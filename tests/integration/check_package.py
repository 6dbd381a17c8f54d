"""Builds the package, installs it outside the checkout, and runs the starter example from there.

python -m tests.integration.check_package [wheel] [sdist] [git]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.factories import SMALL_MODEL
from tests.support.processes import stop_runners

ROOT = Path(__file__).parents[2].resolve()
INSPECTION_SCRIPT = """
import sys, workbench
from workbench.methods.demos.corpus import load_builtin_sentences
from workbench.utils.paths import get_bundled_directory
from workbench.tui.app import WorkbenchApp
from workbench.tui.themes import load_themes
package = get_bundled_directory("themes").parent
assert str(package).startswith(sys.argv[1]), package
assert package.name == "workbench", package
assert len(load_themes()[0]) == 4
assert len(list(get_bundled_directory("sessions").glob("*.toml"))) == 3
assert load_builtin_sentences()
for name in ("tui/app.tcss", "report/export/page.html", "sessions/long-manual.md"):
    assert (package / name).exists(), name
"""


def check_distribution(kind, directory):
    source = f"git+{ROOT.as_uri()}"
    target = directory / "installed"
    if kind != "git":
        subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", directory], cwd=ROOT, check=True)
        (source,) = directory.glob("prompt_workbench-*")
    # The installed package uses the dependencies of the current environment.
    pip_arguments = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", target, source]
    subprocess.run([sys.executable, "-m", "pip", *pip_arguments], check=True)
    xdg_variables = dict.fromkeys(("XDG_DATA_HOME", "XDG_CONFIG_HOME"), str(directory))
    environment = os.environ | xdg_variables | {"PYTHONPATH": str(target), "WORKBENCH_DB": str(directory / "store.db")}
    subprocess.run([sys.executable, "-c", INSPECTION_SCRIPT, target], cwd=directory, env=environment, check=True)
    command = [target / "bin/workbench", "run", "example:support-triage", "--limit", "1", "--json", "--quiet"]
    report = json.loads(
        subprocess.check_output([*command, "--set", f"model={SMALL_MODEL}"], cwd=directory, env=environment)
    )
    assert report["status"] == "done"
    assert len(report["arms"]) == 5
    print(f"{kind}: the starter example ran")


if __name__ == "__main__":
    for kind in sys.argv[1:] or ["wheel"]:
        with tempfile.TemporaryDirectory() as working_directory:
            try:
                check_distribution(kind, Path(working_directory))
            finally:
                stop_runners(working_directory)
