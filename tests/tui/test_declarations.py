"""Names that type checking cannot verify: command ids, action strings, and the selectors in app.tcss."""

import ast
import importlib
import pkgutil
import re
from pathlib import Path

import pytest
from textual.actions import parse as parse_action
from textual.dom import DOMNode

import workbench.tui
from workbench.experiment.studies import STUDIES
from workbench.tui.app import WorkbenchApp
from workbench.tui.commands import COMMANDS
from workbench.tui.screens.compare.screen import CompareScreen
from workbench.tui.screens.compose.row_lists import DemoList, QueryList
from workbench.tui.screens.history import HistoryScreen

PACKAGE_DIRECTORY = Path(workbench.tui.__file__).parent
CLASSES_BY_WIDGET_ID = {"compare": CompareScreen, "history": HistoryScreen, "demos": DemoList, "queries": QueryList}
# Users' app.toml files contain these ids. New ids can be added, but none can be changed or removed.
RELEASED_COMMAND_IDS = """
run stop run-until-decided search study-position study-shots study-labels study-selection study-order
study-calibration study-demos study-luck study-remedies study-depth save save-as new open open-example-long-manual
open-example-depth-map choose-model choose-device settings edit-text edit-session undo redo move-demos-up
move-demos-down place-demos-ssp place-demos-esp place-demos-sum place-demos-eum place-demos-turns place-demos-none
redraw-demos demos-add demos-choose demos-delete demos-move-up demos-move-down queries-add queries-choose
queries-delete queries-move-up queries-move-down edit-document load-document toggle-remedy-reminders toggle-remedy-icr
toggle-remedy-icr-chunk next-call write-back step-query-up step-query-down show-compose show-compare show-depth
show-history next-pane compare-queries compare-matrix compare-luck compare-baseline compare-adopt compare-export
compare-copy compare-axis filter-flips-all filter-flips-fixed filter-flips-broken filter-flips-other history-search
history-record history-resume history-stop history-replay history-restore history-compare history-name
history-annotate history-delete history-survey history-cache history-free change-theme help quit
"""


def list_subclasses(base_class):
    return [base_class, *(descendant for child in base_class.__subclasses__() for descendant in list_subclasses(child))]


@pytest.fixture(scope="module")
def node_classes():
    """All widget, screen and app classes of Textual and of the app."""
    for module in pkgutil.walk_packages([str(PACKAGE_DIRECTORY)], "workbench.tui."):
        importlib.import_module(module.name)
    return list_subclasses(DOMNode)


@pytest.fixture(scope="module")
def selector_text():
    """The stylesheet without its comments and declaration blocks."""
    return re.sub(r"/\*.*?\*/|\{.*?\}", " ", (PACKAGE_DIRECTORY / "app.tcss").read_text(), flags=re.DOTALL)


@pytest.fixture(scope="module")
def string_literals():
    nodes = (node for path in PACKAGE_DIRECTORY.rglob("*.py") for node in ast.walk(ast.parse(path.read_text())))
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def assert_action_exists(node_class, action):
    namespace, action_name, arguments = parse_action(action)
    target_class = WorkbenchApp if namespace == "app" else node_class
    assert hasattr(target_class, f"action_{action_name}"), f"{target_class.__name__} has no action {action!r}"
    if action_name in ("run_screen_action", "run_list_action"):
        widget_id, widget_action = arguments
        assert_action_exists(CLASSES_BY_WIDGET_ID[widget_id], widget_action)


def test_released_command_ids_exist():
    assert set(RELEASED_COMMAND_IDS.split()) <= {command.name for command in COMMANDS}


def test_command_ids_are_unique():
    assert len({command.name for command in COMMANDS}) == len(COMMANDS)


def test_every_study_has_a_command():
    assert {f"start_study('{name}')" for name in STUDIES} <= {command.action for command in COMMANDS}


def test_every_command_action_exists():
    for command in COMMANDS:
        assert_action_exists(WorkbenchApp, command.action)


def test_every_binding_action_exists(node_classes):
    for node_class in node_classes:
        if node_class.__module__.startswith("workbench."):
            for binding in vars(node_class).get("BINDINGS", []):
                assert_action_exists(node_class, binding.action)


def test_every_app_action_in_a_string_exists(string_literals):
    action_names = set(re.findall(r"(?m)(?:^|@click=)app\.(\w+)", "\n".join(string_literals))) - {"tcss", "toml"}
    assert action_names
    for action_name in action_names:
        assert_action_exists(WorkbenchApp, action_name)


def test_every_type_selector_names_a_widget_class(node_classes, selector_text):
    type_names = set(re.findall(r"(?<![\w#.-])[A-Z]\w*", selector_text))
    assert type_names
    assert type_names <= {node_class.__name__ for node_class in node_classes}


def test_every_id_and_class_selector_occurs_in_the_source(selector_text, string_literals):
    selector_names = set(re.findall(r"[#.]([\w-]+)", selector_text))
    source_names = set(re.findall(r"[\w-]+", " ".join(string_literals)))
    generated_names = {"tab-1", "tab-2"}
    textual_names = {"option-list--option-highlighted"}
    assert selector_names - source_names <= generated_names | textual_names
