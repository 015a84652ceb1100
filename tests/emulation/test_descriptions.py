"""Labs, attackers and rules as files, with no Docker."""

import json

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from stoplab import StoplabError, load_attacker, load_lab
from stoplab.common.bundled import bundled
from stoplab.emulation.guest.rules import active_rules, classes
from stoplab.emulation.stops import stop_sequence

SMALL = bundled("lab")["small"].read_text()


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("wiki: {segment", "wiki: {segmnet", "hosts.wiki.segmnet: unknown key. Did you mean 'segment'?"),
        ("flagging:", "flaging:", "Did you mean 'flagging'?"),
        ("  build:", "  web:", "'web' is a duplicate name"),
        ("wiki: {segment: office", "wiki: {segment: ofice", "there is no segment 'ofice'. Did you mean 'office'?"),
        ("[dmz, vpn]", "[attic, vpn]", "segments.office.reached_from[0]: there is no segment 'attic'"),
        ("wiki: {", "wiki: {link: fibre, ", "hosts.wiki.link: there is no link 'fibre'"),
        ("  build:", "  gateway:", "has a 'gateway' of its own"),
        ("  build:", "  'a; reboot':", "a name is up to 30"),
        ("  build:", "\tbuild:", "indent with spaces"),
        ("loss: 0.001", "loss: 1.5", "links.external.loss"),
        ("loss: 0.001", "jitter_ms: 5", "jitter cannot exceed"),
        ("{ssh: 6,", "{irc: 6,", "no host that is reached from vpn serves this"),
        ("web: {", "web: {image: nginx, ", "Your own image brings its own"),
        ("limits:", "rules: {both: [none.rules]}\nlimits:", "there is no .rules file"),
        ("limits:", "stops: [block, block]\nlimits:", "each stop can be taken once"),
        ("name: small", "name: !!python/object/apply:os.getpid []", "could not determine a constructor"),
    ],
)
def test_a_wrong_lab_is_refused_with_its_place(tmp_path, old, new, says):
    path = tmp_path / "lab.yaml"
    path.write_text(SMALL.replace(old, new))
    with pytest.raises(StoplabError) as refusal:
        load_lab(path)
    assert f"lab.yaml, line {SMALL[: SMALL.index(old)].count(chr(10)) + 1}: " in str(refusal.value)
    assert says in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lab_saved_on_windows_is_the_same_lab(tmp_path, encoding):
    path = tmp_path / "lab.yaml"
    path.write_bytes(SMALL.replace("\n", "\r\n").encode(encoding))
    assert load_lab(path) == load_lab("small")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("a: " + "[" * 100 + "]" * 100, "nested deeper"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)), "aliases"),
        ("a: &a [*a]", "aliases"),
        ("#" * 17 * 2**20, "over the limit of 16 MiB"),
        ("", "should be a YAML file"),
    ],
    ids=["deep", "laughs", "cycle", "huge", "empty"],
)
def test_yaml_past_the_limits_is_refused(tmp_path, text, says):
    (tmp_path / "lab.yaml").write_text(text)
    with pytest.raises(StoplabError, match=says):
        load_lab(tmp_path)


@given(st.integers(0, len(SMALL)), st.integers(0, 12), st.text(" :-[]{},&*!#\n\t0a.", max_size=4))
def test_a_damaged_lab_is_read_or_refused_and_never_crashes(tmp_path_factory, at, cut, typed):
    path = tmp_path_factory.getbasetemp() / "damaged.yaml"
    path.write_text(SMALL[:at] + typed + SMALL[at + cut :])
    try:
        assert load_lab(path).hosts
    except StoplabError as refusal:
        assert "damaged.yaml" in str(refusal)


def test_the_paper_lab_has_the_papers_weaknesses():
    kinds = [host.weaknesses for host in load_lab("paper").hosts.values() if host.weaknesses]
    assert len(kinds) == 11
    assert sum("weak_password" in each for each in kinds) == 5
    assert sum("privilege_escalation" in each for each in kinds) == 2
    assert sum("sql_injection" in each for each in kinds) == 1


@pytest.mark.parametrize(
    ("action", "says"),
    [
        ("{do: port_scan, host: 10.70.1.0/24}", "a name is up to 30"),
        ("portscan", "Did you mean 'port_scan'?"),
        ("{do: login, command: id}", "unknown key"),
        ("{do: login, tries: 3}", "login does not take this option"),
        ("{do: exploit, method: key}", "choose command_injection or header_injection"),
        ('{do: request, host: web, path: "/a\\r\\nb"}', "path"),
    ],
)
def test_a_wrong_action_is_refused(tmp_path, action, says):
    (tmp_path / "a.yaml").write_text(f"name: a\nactions:\n  - wait\n  - {action}\n")
    with pytest.raises(StoplabError, match="line 4") as refusal:
        load_attacker(tmp_path / "a.yaml")
    assert says in str(refusal.value)


def test_an_attacker_can_name_only_the_labs_hosts(tmp_path):
    (tmp_path / "a.yaml").write_text("name: a\nactions: [{do: guess, host: elsewhere}]\n")
    with pytest.raises(StoplabError, match="'elsewhere', not a host here"):
        load_attacker(tmp_path / "a.yaml").script(load_lab(), 0, 0, repeats=False)


def test_stops_are_the_papers_unless_chosen():
    lab = load_lab()
    assert stop_sequence(lab, 2) == ("revoke", "blacklist")
    assert stop_sequence(lab, 3) == ("revoke", "blacklist", "block")
    assert stop_sequence(lab, 7)[2:] == (*(f"drop_priority_{n}" for n in (1, 2, 3, 4)), "block")
    assert stop_sequence(lab.model_copy(update={"stops": ("block", "revoke")}), 1) == ("block",)
    with pytest.raises(StoplabError, match="8 stops need"):
        stop_sequence(lab, 8)


def test_rules_drop_by_their_own_priority_or_their_class():
    known = classes("config classification: trojan-activity,A Trojan, 1\n")
    given_rules = [
        'alert tcp any any -> any any (msg:"a; priority:1;"; priority:2; sid:1;)',
        'alert tcp any any -> any any (msg:"b"; \\\n classtype:trojan-activity; sid:2;)',
        '# alert tcp any any -> any any (msg:"c"; priority:1; sid:3;)',
    ]
    lines = active_rules("\n".join(given_rules), "snort", {1}, known, 7).splitlines()
    assert [line.split()[0] for line in lines] == ["alert", "block", "#", "alert"]


def test_init_writes_files_that_are_valid_by_their_schemas_too(cli, tmp_path):
    folder = tmp_path / "My_Lab"
    cli.json("init", folder, "--from", "paper")
    assert load_lab(folder).name == "my-lab"
    assert load_lab(folder).hosts == load_lab("paper").hosts
    for kind in ("lab", "attacker"):
        assert cli.json("validate", folder / f"{kind}.yaml")["kind"] == kind
        schema = json.loads((folder / f"{kind}.schema.json").read_text())
        for path in [folder / f"{kind}.yaml", *bundled(kind).values()]:
            jsonschema.validate(yaml.safe_load(path.read_text()), schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load((folder / f"{kind}.yaml").read_text()) | {"extra": 1}, schema)
    assert "already" in cli.refusal("init", folder)


@pytest.mark.parametrize(("name", "kind"), [("three-stops", "model"), ("expert", "attacker"), ("paper", "lab")])
def test_validate_tells_the_kind(cli, name, kind):
    assert cli.json("validate", name)["kind"] == kind
