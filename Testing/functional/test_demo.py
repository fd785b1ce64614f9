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
    with (tmp_path / "lobemr-demo" / "function.csv").open() as file:
        by_lobe = {row["lobe"]: row for row in csv.DictReader(file)}
    assert (tmp_path / "lobemr-demo" / "report.html").stat().st_size > 10_000
    assert float(by_lobe["RU"]["qdp_percent"]) > 25 > 10 > float(by_lobe["RL"]["qdp_percent"])
    assert float(by_lobe["LL"]["vdp_percent"]) > 20 > 10 > float(by_lobe["LL"]["qdp_percent"])
