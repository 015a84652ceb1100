"""What the scripts do, and refuse to do, on the machines that users have."""

import pytest

JAMMY = {"state": "old-python", "APT_PYTHON": "3.10.6-1~22.04"}
WSL2 = "Linux 5.15.167.4-microsoft-standard-WSL2"
DESKTOP_SAYS = "We recommend to activate the WSL integration in Docker Desktop settings."
REFUSALS = {
    "Ubuntu 22.04": (JAMMY, "uv/install.sh"),
    "uv cannot download": (JAMMY | {"having": "uv", "state": "old-python no-download"}, "This failed: uv venv"),
    "no sudo": ({"without": "sudo"}, "sudo is not here"),
    "not a sudoer": ({"state": "no-sudoer"}, "sudo refused"),
    "no apt": ({"without": "apt-get apt-cache"}, "Install the likes of: docker-cli docker.io"),
    "macOS without Docker": ({"mac": True}, "needs Docker Desktop"),
    "macOS with Docker stopped": ({"mac": True, "having": "docker"}, "open -a Docker"),
    "macOS with its own Python": ({"mac": True, "having": "docker", "state": "engine old-python"}, "uv/install.sh"),
    "WSL 1": ({"KERNEL": "Linux 4.4.0-19041-Microsoft"}, "wsl --set-version"),
    "WSL 2 with Docker Desktop off": ({"KERNEL": WSL2, "having": "docker", "DOCKER_SAYS": DESKTOP_SAYS}, "in Windows"),
    "Git Bash": ({"KERNEL": "MINGW64_NT-10.0 3.5.4"}, "run it in WSL 2"),
    "another context": ({"having": "docker", "CONTEXT": "rootless"}, "context 'rootless'"),
    "a silent DOCKER_HOST": ({"having": "docker", "DOCKER_HOST": "unix:///nowhere"}, "DOCKER_HOST=unix:///nowhere"),
    "no docker group": ({"having": "docker", "state": "engine no-group"}, "no docker group"),
}


def programs(changes):
    return [change.split()[0] for change in changes]


@pytest.mark.parametrize(("options", "advice"), REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_comes_before_any_change(machine, options, advice):
    assert advice in machine(**options).refusal("demo.sh", "--yes")


@pytest.mark.parametrize("answers", ["n\n", ""])
def test_one_question_names_every_change_and_no_prevents_them_all(machine, answers):
    question = machine(state="no-venv").refusal("demo.sh", answers=answers)
    assert all(part in question for part in ("python3-venv", "docker.io", "start the Docker engine", "docker group"))


def test_a_fresh_debian_is_set_up_once(machine):
    debian = machine(state="systemd no-venv")
    assert debian.output("demo.sh", answers="y\ny\n") == ["[stoplab][demo]"]
    changes = debian.changes
    assert "python3-venv" in changes[1]
    assert changes[2:] == [
        "systemctl start docker",
        "usermod -aG docker ann",
        "python3 -m venv",
        "pip install",
        "base image as 1000",
        "base image as 0",
    ]
    debian.output("demo.sh", "--yes")
    assert not {"systemctl", "usermod", "python3", "pip", "base"} & set(programs(debian.changes[len(changes) :]))


def test_root_needs_neither_sudo_nor_the_group(machine):
    debian = machine(without="sudo sg systemctl", USER_ID="0")
    debian.output("demo.sh", "--yes")
    assert programs(debian.changes) == ["apt-get", "apt-get", "setsid", "python3", "pip"]


def test_a_member_of_the_docker_group_needs_no_sudo(machine):
    shared = machine("docker", without="sudo", state="engine member", IN_GROUP="1")
    shared.output("demo.sh")
    assert programs(shared.changes) == ["python3", "pip"]


def test_uv_gets_a_python_first_and_the_old_venv_package_is_left_out(machine):
    ubuntu = machine("uv", **JAMMY)
    assert ubuntu.output("demo.sh", "--yes") == ["[stoplab][demo]"]
    assert ubuntu.changes[0] == "uv venv"
    assert not any("python3" in change for change in ubuntu.changes)


def test_without_package_lists_only_they_are_fetched_before_the_refusal(machine):
    ubuntu = machine(without="python3", **JAMMY | {"state": "no-lists"})
    assert "uv/install.sh" in ubuntu.run("demo.sh", "--yes").stderr
    assert ubuntu.changes == ["apt-get update"]


def test_a_venv_whose_python_is_gone_is_refused(machine):
    debian = machine()
    debian.output("demo.sh", "--yes")
    (debian.state / "broken-venv").touch()
    assert "Remove it" in debian.refusal("demo.sh", "--yes")


@pytest.mark.parametrize(("state", "starter"), [("systemd", "systemctl"), ("", "setsid")])
def test_wsl2_starts_the_engine_with_or_without_systemd(machine, state, starter):
    wsl = machine(KERNEL=WSL2, state=state)
    wsl.output("demo.sh", "--yes")
    assert {"systemctl", "setsid"} & set(programs(wsl.changes)) == {starter}


@pytest.mark.parametrize(
    ("script", "command"),
    [
        ("demo.sh", "[stoplab][demo]"),
        ("up.sh", "[stoplab][up][--pipeline][kafka][--ids][auto]"),
        ("down.sh", "[stoplab][down][--all]"),
        ("test.sh", "[pytest]"),
    ],
)
def test_each_script_runs_on_macos_with_no_arguments(machine, script, command):
    mac = machine("docker chromium linux.uml tc fping modprobe", mac=True, state="engine")
    assert mac.output(script)[-1] == command
    assert programs(mac.changes) == ["python3", "pip"]


def test_arguments_survive_the_restart_in_the_docker_group(machine):
    words = ["--out", "Ann's $HOME é\t*\\&", ""]
    assert machine().output("demo.sh", "--yes", *words) == ["".join(f"[{w}]" for w in ["stoplab", "demo", *words])]


@pytest.mark.parametrize("having", ["", "docker"])
def test_down_starts_no_engine(machine, having):
    debian = machine(having, DOCKER_SAYS="failed to connect to the docker API")
    assert debian.output("down.sh", "--yes") == []
    assert debian.changes == []
