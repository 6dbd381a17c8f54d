import pytest

from workbench.errors import InputError
from workbench.inference.remote import config
from workbench.utils.paths import get_config_directory

pytestmark = pytest.mark.usefixtures("isolated_servers")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('addresses = ["localhost:8000"]', "such as http://host:8000"),
        ('addresses = ["http://me:s3cret@localhost"]', "must not contain credentials"),
        ('addresses = ["http://localhost"]\nkey = "s3cret"', "'key' is unknown"),
        ('addresses = ["http://localhost"]\nkey_variable = "sk-s3cret"', "not the key itself"),
        ('addresses = ["http://localhost"]\ndialect = "s3cret"', "should be 'llama', 'vllm', 'sglang' or 'chat'"),
    ],
)
def test_config_error_names_the_key_but_not_the_value(table, message, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    get_config_directory().mkdir()
    (get_config_directory() / "servers.toml").write_text(f"[box]\n{table}")
    with pytest.raises(InputError, match=message) as error_info:
        config.find_server("server:box")
    assert "servers.toml, [box]" in str(error_info.value)
    assert "s3cret" not in str(error_info.value)


def test_session_cannot_supply_a_server_address():
    with pytest.raises(InputError, match="There is no server"):
        config.find_server("server:http://127.0.0.1:9")
