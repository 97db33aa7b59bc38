from reidfuse.pipeline.cli.terminal import escape_control_characters


def test_only_control_characters_are_escaped():
    assert escape_control_characters("a\x1b[2J é\xa0±\n") == "a\\x1b[2J é\xa0±\n"
