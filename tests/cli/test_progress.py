from lexdraw import draw
from lexdraw.cli.draw.train import _report_training


def test_remaining_time_excludes_compilation_and_resumed_steps(monkeypatch, capsys):
    seconds = 0
    monkeypatch.setattr("tqdm.std.time", lambda: seconds)
    with _report_training(6000, is_visible=True) as report:
        seconds = 100
        report(draw.Status(5000, 1.0, None, 1.0, 0))
        seconds = 160
        report(draw.Status(5100, 1.0, None, 1.0, 0))
    assert "step 5100/6000 [01:00<09:00" in capsys.readouterr().err
