from pymcts.cli.app import main


def test_a_sound_game_is_checked_and_audited(examples, capsys):
    assert main(["check", f"{examples}/nim.py:Nim", "--games", "7"]) == 0
    header, rules, audit = capsys.readouterr().out.splitlines()
    assert header == "nim.py:Nim: players 2, actions 3, observation (22,), symmetries 1"
    assert rules.startswith("Rules: no fault in 7 games")
    assert audit.startswith("Audit: no fault in 12 games")


def test_a_fault_gets_one_line_with_the_method_and_the_moves(examples, tmp_path, capsys):
    source = (examples / "nim.py").read_text().replace("state[0] == 0", "state[0] < 0")
    (tmp_path / "nim.py").write_text(source)
    assert main(["check", str(tmp_path / "nim.py")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("pymcts: legal_actions is empty")
    assert "To reproduce it, play [" in line
