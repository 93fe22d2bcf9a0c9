import pytest

import vqakit as vk
from tests.made import make_data
from vqakit.display import without_locations


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("No such file: '/home/ada/my secret data/a b.png'", "No such file: '…'"),
        (r"Cannot open C:\Users\Ada Lovelace\x.png: denied", "Cannot open …: denied"),
        ("https://ada:key@gpu7.example.test/v1 gave 500.", "… gave 500."),
        ("Pool(host='gpu7.example.test', port=8000) at gpu7:8000 or 10.0.0.7", "Pool(host='…', port=…) at … or …"),
        ("Wanted 1/2 and/or 3 of Qwen/Qwen2.5-VL at 12:30", "Wanted 1/2 and/or 3 of Qwen/Qwen2.5-VL at 12:30"),
    ],
)
def test_paths_and_addresses_are_taken_out(text, left):
    assert without_locations(text) == left


def test_a_failed_cells_error_is_in_nothing_that_gets_shared(tmp_path):
    def broken(batch):
        raise OSError(f"secret-machine could not read {tmp_path}/weights from http://127.0.0.1:9/v1")

    models = {"broken": broken, "sound": lambda batch: ["yes"] * len(batch)}
    with pytest.warns(UserWarning, match="127.0.0.1"):
        table = vk.sweep(models, make_data([["yes"]] * 4), out=tmp_path / "runs")
    report = vk.write_report(table, tmp_path / "report.html").read_text("utf-8")
    for text in (table.to_latex(), table.to_markdown(), table.to_csv(), table.to_html(), report):
        assert "failed" in text
        assert not any(secret in text for secret in ("secret-machine", str(tmp_path), "127.0.0.1"))
    assert "could not read … from …" in table.rows["error"][0]
    assert "could not read … from …" in repr(table)
