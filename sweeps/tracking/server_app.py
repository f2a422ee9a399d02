"""MLflow's server, with one script added to its page. `oodsweep ui` serves this as a plug-in.

MLflow applies a saved view only when its link is opened. After Back or a reload it shows the
columns and the layout that the browser remembers, which no API or address can set. So the script
gives the browser ours to remember. It also keeps MLflow's assistant from opening over the scores.
The keys that it sets in `localStorage` are private: if MLflow renames them, it has no effect.
"""

import json
from pathlib import Path
from typing import Any

APP_NAME = "oodsweep"

_SCRIPT_FILE = "script.html"
# All run folders may be served on one port, so a view is replaced when another study is opened.
# Otherwise it is left alone, and the columns and charts that the user has chosen stay.
_SCRIPT = """<script>{
const [key, view] = VALUES;
if (localStorage.getItem("oodsweep.view") !== key + view) {
  localStorage.setItem(key, view);
  localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
  localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
  localStorage.setItem("oodsweep.view", key + view);
}
}</script>"""


def install_app(folder: Path, experiment: str, view: str) -> None:
    """Let `python -m mlflow server --app-name oodsweep` serve this app, when run in `folder`.

    The plug-in is declared in that folder alone, so other MLflow servers never see it.

    Args:
        folder: The server's working directory.
        experiment: The ID of the study's experiment.
        view: The JSON of the view that the browser should remember.
    """
    key = f'MLflowLocalStorage-1.1-ExperimentPage-["{experiment}"]-ReactComponentState'
    values = json.dumps([key, view]).replace("<", "\\u003c")
    (folder / _SCRIPT_FILE).write_text(_SCRIPT.replace("VALUES", values), "utf-8")
    plugin = folder / "oodsweep_ui-0.dist-info"
    plugin.mkdir()
    (plugin / "METADATA").write_text("Metadata-Version: 2.1\nName: oodsweep-ui\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text(f"[mlflow.app]\n{APP_NAME} = {__name__}:create_app\n")


def create_app() -> Any:
    """Return the ASGI app. MLflow's server process calls this."""
    from flask import request
    from mlflow.server import app, fastapi_app

    page = Path(str(app.static_folder), "index.html").read_bytes() + Path(_SCRIPT_FILE).read_bytes()
    app.before_request(lambda: page if request.path == "/" else None)
    return fastapi_app.app
