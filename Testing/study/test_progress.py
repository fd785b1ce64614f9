import sys

from lobemr.cli.progress import Progress


def test_a_log_gets_a_line_for_each_tenth(capsys):
    with Progress() as progress:
        for done in range(101):
            progress.show(done / 100, str(done))
    assert capsys.readouterr().err.split() == [str(done) for done in range(0, 101, 10)]


def test_on_a_terminal_messages_go_above_the_line_which_is_wiped_at_the_end(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with Progress() as progress:
        progress.show(0.5, "1/2")
        progress.say("note")
    assert capsys.readouterr().err == "\r\r1/2\r   \rnote\n\r\r1/2\r   \r"
