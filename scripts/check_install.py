"""Install vqakit in a new environment outside the checkout, and try it: `python -m scripts.check_install WAY...`.

WAY is wheel, sdist or git. The last installs the checkout's HEAD.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tests.browser.lab import free_port, wait_for_port

ROOT = Path(__file__).resolve().parents[1]
INSIDE = """
import vqakit as vk
from importlib.resources import files
assert "site-packages" in vk.__file__ and (files("vqakit") / "py.typed").is_file()
widget = vk.browse(vk.open_run("vqakit-demo")).widget()
assert "url" in next(iter(widget.pictures.values()))[0]
assert "export default" in widget._esm and ".vk-card" in widget._css
assert "92.1" in (table := vk.results("vqakit-demo")).to_latex() and vk.write_report(table, "results.html").is_file()
"""


def check(way: str, folder: Path) -> None:
    source = f"git+{ROOT.as_uri()}"
    if way != "git":
        subprocess.run([sys.executable, "-m", "build", f"--{way}", "--outdir", folder / "dist", ROOT], check=True)
        (source,) = map(str, (folder / "dist").iterdir())
    venv.create(folder / "venv", with_pip=True)
    programs = folder / "venv/bin"
    options = {"cwd": folder, "env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}
    install = [programs / "pip", "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt", source]
    for command in (install, [programs / "vqakit", "demo"], [programs / "python", "-c", INSIDE]):
        subprocess.run(command, check=True, **options)
    port = free_port()
    with subprocess.Popen(
        [programs / "vqakit", "lab", "--no-browser", f"--port={port}"], stdin=subprocess.DEVNULL, **options
    ) as lab:
        try:
            wait_for_port(port, lab)
        finally:
            lab.terminate()
    copied, shipped = (
        [path.name for path in sorted(home.glob("*.ipynb"))]
        for home in (folder / "vqakit-tutorials", ROOT / "notebooks")
    )
    assert copied == shipped, copied
    print(f"Installing from the {way} works")


for name in sys.argv[1:]:
    with tempfile.TemporaryDirectory() as scratch:
        check(name, Path(scratch))
