"""The command table. The key bindings, the command palette and the help dialog are generated from it."""

from typing import NamedTuple

from workbench.experiment.studies import STUDIES

SCREEN_IDS = ("compose", "compare", "depth", "history")


class Command(NamedTuple):
    name: str
    """The id of the key binding. Users' `app.toml` files contain it, so it must not change."""
    title: str
    action: str
    keys: str = ""
    """The default keys, separated by commas."""
    footer_label: str = ""
    """If set, the footer shows the command under this label."""
    screen_id: str | None = None
    """The screen that implements the command, if the app does not."""
    screen_key: str = ""
    """The key that runs the command on that screen."""

    @property
    def action_name(self) -> str:
        return self.action.partition("(")[0]


class ScreenCommand(NamedTuple):
    """A command whose `action` and `key` belong to one screen."""

    name: str
    title: str
    action: str
    key: str = ""
    hint: str = ""
    """If set, the screen's border shows `hint` after `key`."""


# A screen's border lists each command's `hint` in list order.
SCREEN_COMMANDS = {
    "compare": [
        ScreenCommand("compare-queries", "Open the selected arm's queries", "show_queries", "o", "queries"),
        ScreenCommand("compare-matrix", "Show recall by label, and the confusion matrix", "show_matrix", "m", "recall"),
        ScreenCommand("compare-luck", "Repeat this run over five draws of the demos", "start_seed_sweep", "l", "luck"),
        ScreenCommand("compare-baseline", "Make the selected arm the baseline", "set_baseline", "b", "baseline"),
        ScreenCommand("compare-adopt", "Adopt the selected arm's settings", "adopt_arm", "a", "adopt"),
        ScreenCommand(
            "compare-export", "Export a report, predictions, JSON messages or a bundle", "export_run", "e", "export"
        ),
        ScreenCommand("compare-copy", "Copy the selected arm's prompt as chat messages", "copy_messages", "y", "copy"),
        ScreenCommand("compare-axis", "Compare along the next axis", "cycle_axis", "x", "axis"),
    ],
    "history": [
        ScreenCommand("history-search", "Search the runs", "focus_search", "slash"),
        ScreenCommand(
            "history-record", "Show a run's model, template, seeds and versions", "show_provenance", "i", "info"
        ),
        ScreenCommand("history-resume", "Resume the selected run", "resume_run", "r", "resume"),
        ScreenCommand("history-stop", "Stop the selected run", "stop_run", "s"),
        ScreenCommand("history-replay", "Replay the selected run, computing it all again", "replay_run", "p", "replay"),
        ScreenCommand("history-restore", "Restore the selected run into Compose", "restore_run", "e", "edit"),
        ScreenCommand(
            "history-compare", "Mark a run, or compare one with the marked one", "compare_runs", "c", "compare"
        ),
        ScreenCommand("history-name", "Name the selected run", "rename_run", "n", "name"),
        ScreenCommand("history-annotate", "Annotate the selected run", "annotate_run", "a"),
        ScreenCommand("history-delete", "Delete the selected run", "delete_run", "d", "delete"),
        ScreenCommand("history-survey", "Tables over the models and sessions that History lists", "show_survey"),
        ScreenCommand("history-cache", "Show or prune the cache", "show_cache_usage"),
        ScreenCommand("history-free", "Free the memory of idle models", "stop_idle_runners"),
    ],
}


def format_screen_action(screen_id: str, action: str) -> str:
    """The app action that shows a screen and then runs `action` on it."""
    return f"run_screen_action('{screen_id}', '{action}')"


def _create_screen_commands(screen_id: str) -> list[Command]:
    return [
        Command(
            command.name,
            command.title,
            format_screen_action(screen_id, command.action),
            screen_id=screen_id,
            screen_key=command.key.replace("slash", "/"),
        )
        for command in SCREEN_COMMANDS[screen_id]
    ]


def _create_study_command(name: str, study_name: str) -> Command:
    return Command(name, f"Study: {STUDIES[study_name].title}", f"start_study('{study_name}')")


COMMANDS = [
    Command("run", "Run: compare all arms over all queries", "start_run", "ctrl+r", "Run"),
    Command("stop", "Stop the run", "stop_run", "ctrl+r", "Stop"),
    Command("run-until-decided", "Run until decided", "start_run(True)"),
    Command("search", "Find my best prompt", "start_search"),
    _create_study_command("study-position", "position"),
    _create_study_command("study-shots", "shots"),
    _create_study_command("study-labels", "labels"),
    _create_study_command("study-selection", "selection"),
    _create_study_command("study-order", "order"),
    _create_study_command("study-calibration", "calibration"),
    _create_study_command("study-demos", "demos"),
    _create_study_command("study-luck", "luck"),
    Command("study-remedies", "Compare plain, reminders, ICR and R&R", "start_study('remedies')", "ctrl+t"),
    Command("study-depth", "Make a depth map", "start_study('depth')"),
    Command("save", "Save the session", "save_session", "ctrl+s", "Save"),
    Command("save-as", "Save the session as…", "save_session_as"),
    Command("new", "New session from a data file", "create_session", "ctrl+n", "New"),
    Command("open", "Open a session, an example or a bundle", "open_session", "ctrl+o", "Open"),
    Command("open-example-long-manual", "Open the long-manual example", "open_example('long-manual')"),
    Command("open-example-depth-map", "Open the depth-map example", "open_example('depth-map')"),
    Command("choose-model", "Choose the model", "select_model", "ctrl+l", "Model"),
    Command("choose-device", "Choose the device", "select_device"),
    Command("settings", "Settings", "show_settings", "f9", "Settings"),
    Command("edit-text", "Open this text in $EDITOR", "edit_text", "ctrl+g"),
    Command("edit-session", "Open the session file in $EDITOR", "edit_session"),
    Command("undo", "Undo", "undo_edit", "ctrl+z"),
    Command("redo", "Redo", "redo_edit", "ctrl+y"),
    Command("move-demos-up", "Move the demos up", "move_demos(-1)", "alt+up,ctrl+up"),
    Command("move-demos-down", "Move the demos down", "move_demos(1)", "alt+down,ctrl+down"),
    Command("place-demos-ssp", "Put the demos at ssp", "set_demo_position('ssp')"),
    Command("place-demos-esp", "Put the demos at esp", "set_demo_position('esp')"),
    Command("place-demos-sum", "Put the demos at sum", "set_demo_position('sum')"),
    Command("place-demos-eum", "Put the demos at eum", "set_demo_position('eum')"),
    Command("place-demos-turns", "Put the demos at turns", "set_demo_position('turns')"),
    Command("place-demos-none", "Put the demos at none", "set_demo_position('none')"),
    Command("redraw-demos", "Draw other demos (unpins them)", "resample_demos"),
    Command("demos-add", "Add a demo", "run_list_action('demos', 'add_row')"),
    Command("demos-choose", "Edit the selected demo", "run_list_action('demos', 'select_row')"),
    Command("demos-delete", "Delete the selected demo", "run_list_action('demos', 'delete_row')"),
    Command("demos-move-up", "Move up the selected demo", "run_list_action('demos', 'move_row(-1)')"),
    Command("demos-move-down", "Move down the selected demo", "run_list_action('demos', 'move_row(1)')"),
    Command("queries-add", "Add a query", "run_list_action('queries', 'add_row')"),
    Command("queries-choose", "Edit the selected query", "run_list_action('queries', 'select_row')"),
    Command("queries-delete", "Delete the selected query", "run_list_action('queries', 'delete_row')"),
    Command("queries-move-up", "Move up the selected query", "run_list_action('queries', 'move_row(-1)')"),
    Command("queries-move-down", "Move down the selected query", "run_list_action('queries', 'move_row(1)')"),
    Command("edit-document", "Edit the document", "edit_document"),
    Command("load-document", "Load a document from a file", "load_document"),
    Command("toggle-remedy-reminders", "Turn reminders on or off", "toggle_setting('reminders')"),
    Command("toggle-remedy-icr", "Turn ICR on or off", "toggle_setting('icr')"),
    Command("toggle-remedy-icr-chunk", "Turn chunked ICR on or off", "toggle_setting('icr_chunk')"),
    Command("next-call", "Show a prediction's next call", "show_next_call"),
    Command("write-back", "Write edited rows back to their data file", "write_back_rows"),
    Command("step-query-up", "Previous query", "step_query(-1)", "f7"),
    Command("step-query-down", "Next query", "step_query(1)", "f8"),
    Command("show-compose", "Go to Compose", "show_screen('compose')", "f2"),
    Command("show-compare", "Go to Compare", "show_screen('compare')", "f3"),
    Command("show-depth", "Go to Depth", "show_screen('depth')", "f4"),
    Command("show-history", "Go to History", "show_screen('history')", "f5"),
    Command("next-pane", "Next pane", "show_next_tab", "f6"),
    *_create_screen_commands("compare"),
    Command("filter-flips-all", "Show all flips", "filter_flips('all')"),
    Command("filter-flips-fixed", "Show fixed flips", "filter_flips('fixed')"),
    Command("filter-flips-broken", "Show broken flips", "filter_flips('broken')"),
    Command("filter-flips-other", "Show other flips", "filter_flips('other')"),
    *_create_screen_commands("history"),
    Command("change-theme", "Change the theme", "change_theme"),
    Command("help", "Help", "show_help", "f1", "Help"),
    Command("quit", "Quit", "quit", "ctrl+q", "Quit"),
]
