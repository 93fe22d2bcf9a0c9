"""A real JupyterLab and Notebook 7 on loopback, driven by the Chromium on PATH. The benchmarks use them too."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import expect, sync_playwright

QUIET_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/docmanager-extension/plugin": {"autosave": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none", "kernelShutdown": True},
}
_RELOADS = 4
expect.set_options(timeout=60_000)


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port, process, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and process.poll() is None:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.2)
    raise RuntimeError("JupyterLab did not start")


@contextmanager
def open_chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=QUIET_CHROMIUM)


@contextmanager
def running_lab(folder):
    for name, values in SETTINGS.items():
        path = folder / ".settings" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = ["JUPYTERLAB_WORKSPACES_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | {name: str(folder / f".{name.lower()}") for name in places}
    port, token = free_port(), secrets.token_hex()
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly", "--ServerApp.log_level=ERROR"]
    command += ["--JupyterNotebookApp.expose_app_in_browser=True", "--LabApp.log_level=ERROR"]
    environment |= {"JUPYTER_TOKEN": token, "JUPYTERLAB_SETTINGS_DIR": str(folder / ".settings")}
    with subprocess.Popen(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL) as server:
        try:
            wait_for_port(port, server)
            with open_chromium() as chromium:
                yield Lab(chromium, f"http://127.0.0.1:{port}", token, folder)
        finally:
            server.terminate()


class Lab:
    def __init__(self, chromium, address, token, folder):
        self.chromium, self.address, self.token, self.folder = chromium, address, token, folder

    def open(self, width=1280, height=900, scale=1, on_frame=None, app="lab"):
        """`app` is "lab" or "notebook"."""
        name = secrets.token_hex(4)
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
        nbformat.write(nbformat.v4.new_notebook(metadata=kernel), self.folder / f"{name}.ipynb")
        page = self.chromium.new_page(viewport={"width": width, "height": height}, device_scale_factor=scale)
        if on_frame:
            page.on("websocket", lambda websocket: websocket.on("framereceived", on_frame))
        place = f"lab/workspaces/{name}/tree" if app == "lab" else "notebooks"
        page.goto(f"{self.address}/{place}/{name}.ipynb?token={self.token}")
        notebook = Notebook(page, self.folder / f"{name}.ipynb")
        if app == "lab":
            notebook.command("application:toggle-left-area")
        return notebook


class Notebook:
    """`problems` collects errors in the page's console, and any dialog that a script opens."""

    def __init__(self, page, path):
        self.page, self.path, self.problems = page, path, []
        page.set_default_timeout(60_000)
        self._wait_for_kernel()
        page.on("console", lambda message: message.type == "error" and self.problems.append(message.text))
        page.on("pageerror", lambda error: self.problems.append(str(error)))
        page.on("dialog", self._answer)

    def _answer(self, dialog):
        if dialog.type != "beforeunload":
            self.problems.append(dialog.message)
        dialog.accept()

    @property
    def cells(self):
        return self.page.locator(".jp-Notebook .jp-Cell")

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, options]) => { await jupyterapp.commands.execute(name, options) }", [name, arguments]
        )

    def run(self, code):
        """Put the code in the first cell, run that cell, and give its output area."""
        self.page.evaluate(
            """code => {
                const notebook = jupyterapp.shell.currentWidget.content;
                notebook.activeCellIndex = 0;
                notebook.activeCell.model.sharedModel.setSource(code);
            }""",
            code,
        )
        self.command("notebook:run-cell")
        output = self.cells.first.locator(".jp-OutputArea")
        assert "Traceback" not in output.text_content(), output.text_content()
        return output

    def python(self, code):
        """Run code in the kernel without touching a cell, and give what it prints."""
        printed, status = self.page.evaluate(
            """async code => {
                const future = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code});
                let printed = "";
                future.onIOPub = ({content}) => {
                    printed += content.name === "stdout" ? content.text : content.evalue ?? "";
                };
                const reply = await future.done;
                return [printed, reply.content.status];
            }""",
            code,
        )
        assert status == "ok", printed
        return printed.strip()

    @contextmanager
    def busy(self, code="while not gate.exists(): time.sleep(0.02)", wait=True):
        """Keep the kernel running this code, by default until the block ends."""
        gate = self.path.with_name(secrets.token_hex(4))
        self.page.evaluate(
            """code => new Promise((started) => {
                const future = jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code});
                future.onIOPub = ({header}) => header.msg_type === "execute_input" && started();
                window.busyCell = future.done.catch(() => null);
            })""",
            f"import pathlib, time\ngate = pathlib.Path({gate.name!r})\n{code}",
        )
        try:
            yield
        finally:
            gate.touch()
        assert not wait or self.page.evaluate("async () => (await busyCell).content.status") == "ok"

    def reload(self):
        self.page.reload()
        self._wait_for_kernel()
        # Notebook 7 logs errors of its own as it starts.
        self.problems[:] = [
            text for text in self.problems if "/static/notebook/" not in text and "'schema'" not in text
        ]

    def reload_with(self, part):
        """Reload until this part of a live widget is back.

        On a slow page Jupyter's widget manager may give up on the kernel's widgets before any code of theirs has run.
        """
        earlier = list(self.problems)
        for _ in range(_RELOADS):
            self.problems[:] = earlier
            self.reload()
            part.or_(self.page.get_by_text("model not found")).first.wait_for(state="attached")
            if not self.page.get_by_text("model not found").count():
                return

    def restart(self):
        self.page.evaluate("async () => { await jupyterapp.shell.currentWidget.sessionContext.restartKernel() }")
        self._wait_for_kernel()

    def close(self):
        self.page.evaluate("async () => { await jupyterapp.shell.currentWidget.sessionContext.shutdown() }")
        self.page.close()

    def _wait_for_kernel(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(
            f"{kernel}?.status === 'idle' && {kernel}.connectionStatus === 'connected'", timeout=90_000
        )
