import pytest

from tests.support.tui_pilot import get_screen_text, run_app, run_command, wait_until
from workbench.tui.commands import COMMANDS
from workbench.tui.preferences import Preferences
from workbench.utils.paths import get_config_directory


@pytest.fixture
def config_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (get_config_directory() / "themes").mkdir(parents=True)
    return get_config_directory()


def compute_luminance(color):
    """The relative luminance that WCAG defines."""
    channels = (int(color[offset : offset + 2], 16) / 255 for offset in (1, 3, 5))
    linear_channels = (value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels)
    return sum(weight * value for weight, value in zip((0.2126, 0.7152, 0.0722), linear_channels, strict=True))


def compute_contrast_ratio(*colors):
    luminances = [compute_luminance(color) for color in colors]
    return (max(luminances) + 0.05) / (min(luminances) + 0.05)


@pytest.mark.parametrize(
    ("name", "min_ratio"), [("dark", 4.5), ("light", 4.5), ("colour-blind", 4.5), ("high-contrast", 7)]
)
def test_theme_colors_meet_minimum_contrast_ratio(name, min_ratio, config_directory):
    theme = Preferences().themes[name]
    palette = dict(theme.variables)
    heatmap_foreground = palette.pop("heat")
    heatmap_backgrounds = [palette.pop("cold"), palette.pop("hot")]
    assert min(compute_contrast_ratio(color, theme.background) for color in palette.values()) >= min_ratio
    assert min(compute_contrast_ratio(heatmap_foreground, color) for color in heatmap_backgrounds) >= min_ratio


@pytest.mark.terminal
async def test_user_theme_is_listed_and_saved_and_invalid_theme_is_reported(config_directory, tmp_path, shallow_gguf):
    (config_directory / "themes/paper.toml").write_text('dark = false\n[palette]\ndemos = "#112233"')
    (config_directory / "themes/broken.toml").write_text('[palette]\ndemos = "yelow"')
    (config_directory / "app.toml").write_text("# mine\n")
    async with run_app(tmp_path, model=str(shallow_gguf)) as (pilot, state):
        await wait_until(
            pilot,
            lambda: any(
                "'palette.demos' must be a colour" in notification.message for notification in pilot.app._notifications
            ),
        )
        await run_command(pilot, "Change the theme")
        await wait_until(pilot, "high-contrast")
        await pilot.press(*"paper")
        await wait_until(pilot, lambda: "high-contrast" not in get_screen_text(pilot))
        await pilot.press("enter")
        await wait_until(pilot, lambda: state.palette["demos"] == "#112233")
    assert Preferences().theme == "paper"
    assert "# mine" in (config_directory / "app.toml").read_text()


def test_default_keys_exclude_keys_that_tmux_does_not_forward():
    keys = {key for command in COMMANDS for key in command.keys.split(",")}
    assert not keys & {"ctrl+b", "ctrl+h", "ctrl+i", "ctrl+m", "shift+enter", "ctrl+enter", "alt+enter"}


@pytest.mark.terminal
async def test_keys_can_be_rebound_and_help_matches_active_screen(config_directory, tmp_path, shallow_gguf):
    (config_directory / "app.toml").write_text('[keys]\nplace-demos-ssp = "F3"\nshow-compare = "ctrl+b"')
    async with run_app(tmp_path, (120, 150), model=str(shallow_gguf)) as (pilot, state):
        await pilot.press("f3")
        assert state.experiment.session.position == "ssp"
        assert pilot.app.active_panes.id == "compose"
        await pilot.press("ctrl+b", "f1")
        await wait_until(pilot, "Help · Compare")
        text = get_screen_text(pilot)
        assert text.index("macro-F1") < text.index("start of the system prompt") < text.index("ctrl+b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[keys]\nrn = "f10"', "Did you mean 'run'?"),
        ('[keys]\nrun = "r"', "cannot be the key"),
        ('[keys]\nrun = "ctrl+banana"', "cannot be the key"),
        ('theme = "lite"', "Did you mean 'light'?"),
        ("theme = ", "app.toml: Invalid value"),
    ],
)
def test_invalid_preference_is_reported(text, message, config_directory):
    (config_directory / "app.toml").write_text(text)
    preferences = Preferences()
    assert message in preferences.error_messages[0]
    assert preferences.keys_by_command["run"] == ["ctrl+r"]


def test_invalid_binding_does_not_affect_other_bindings(config_directory):
    (config_directory / "app.toml").write_text('[keys]\nsave = "f11"\nrn = "f10"\nundo = "alt+k"')
    preferences = Preferences()
    assert len(preferences.error_messages) == 1
    assert preferences.keys_by_command["save"][0] == "f11"
    assert preferences.keys_by_command["undo"][0] == "alt+k"
