import csv
import re

from PIL import Image

from lobemr.cli.main import main


def test_the_demo_finds_five_lobes_and_draws_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    with (tmp_path / "lobemr-demo" / "demo-volumes.csv").open(encoding="utf-8-sig") as file:
        volumes = {row["lobe"]: float(row["volume_ml"]) for row in csv.DictReader(file)}
    assert list(volumes) == ["LU", "LL", "RU", "RM", "RL"]
    assert min(volumes.values()) > 100
    with Image.open(tmp_path / "lobemr-demo" / "demo-lobes.png") as picture:
        assert min(picture.size) > 200
    assert float(re.search(r"truth: (\d\.\d+)", capsys.readouterr().out)[1]) > 0.9
