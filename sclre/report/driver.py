"""Run the notebooks with papermill, or hand them to JupyterLab."""

import logging
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from sclre import parameters, paths
from sclre.config import setting_name
from sclre.errors import SettingsError, unknown


def notebooks() -> dict[str, Path]:
    """By name, the paper's tables first, and the summary of them all last."""
    files = sorted(
        paths.NOTEBOOKS.glob("*.ipynb"),
        key=lambda file: (file.stem[:5] != "table", file.stem == "summary", file.stem),
    )
    return {file.stem: file for file in files}


def select(prefixes: tuple[str, ...]) -> list[Path]:
    known = notebooks()
    chosen = []
    for prefix in prefixes:
        matches = [name for name in known if name.startswith(prefix.removesuffix(".ipynb"))]
        if not matches:
            raise unknown("notebook", prefix, known)
        if len(matches) > 1:
            raise SettingsError(f"{prefix!r} could be any of {', '.join(matches)}.")
        chosen.append(known[matches[0]])
    return list(dict.fromkeys(chosen)) or list(known.values())


def reproduce(chosen: list[Path], given: dict[str, Any]) -> list[str]:
    """Run each notebook, whatever became of those before it. Returns the failures."""
    import papermill

    logging.getLogger("papermill").setLevel(logging.ERROR)  # it calls most settings unknown
    # A kernel named python3 that the user installed elsewhere would not have this package.
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    own = {file: parameters.own_parameters(papermill.inspect_notebook(file)) for file in chosen}
    others = {name for names in own.values() for name in names}
    valid = [*parameters.Options.model_fields, *others]
    given = {setting_name(name, valid): value for name, value in given.items()}
    common = {name: value for name, value in given.items() if name not in others}
    kernel = ["--IPKernelApp.log_level=ERROR"]
    if given.get("profile", "demo") == "demo":
        # Half of the demo is imports, which the collector slows. Real runs need their memory back.
        kernel.append("--IPKernelApp.exec_lines=__import__('gc').set_threshold(200_000)")
    failures = []
    for number, file in enumerate(chosen, 1):
        print(f"[{number}/{len(chosen)}] {file.stem}", file=sys.stderr, flush=True)
        values = common | {name: given[name] for name in own[file] if name in given}
        executed = (
            parameters.parse(values, **{name: [1.0] for name in own[file]}).folder / "executed"
        )
        executed.mkdir(parents=True, exist_ok=True)
        try:
            papermill.execute_notebook(
                _literal(file),
                _literal(executed / file.name),
                values,
                progress_bar=False,
                stderr_file=sys.stderr,
                shutdown_kernel="immediate",
                extra_arguments=kernel,
            )
        except papermill.PapermillExecutionError as error:
            if error.ename == "DataAbsent":
                print(f"Skipped {file.stem}: {error.evalue}", file=sys.stderr)
            else:
                failures.append(f"{file.stem}: {error.evalue} (see {executed / file.name})")
        except RuntimeError as error:  # the kernel died, as when memory runs out
            failures.append(f"{file.stem}: {error}")
    return failures


def lab_folder() -> Path:
    """The checkout's notebooks, or else a copy in the working folder. No file is overwritten."""
    if paths.IN_CHECKOUT and Path.cwd().is_relative_to(paths.NOTEBOOKS.parent):
        return paths.NOTEBOOKS
    folder = Path.cwd() if Path.cwd().name == "notebooks" else Path.cwd() / "notebooks"
    for file in notebooks().values():
        if not (folder / file.name).exists():
            with paths.staged(folder / file.name) as draft:
                shutil.copyfile(file, draft)
    return folder


def _literal(path: Path) -> str:
    """papermill reads braces in a path as a template."""
    return str(path).replace("{", "{{").replace("}", "}}")
