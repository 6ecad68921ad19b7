"""The command line. Each command imports what it needs, so that --help is quick."""

import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import click

from sclre.errors import SclreError, SettingsError, unknown

_PATH = click.Path(path_type=Path)
_GROUPS = click.option("--groups", type=_PATH, help="A CSV or .xlsx of fine class and superclass.")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits quietly
        except (SclreError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands)
@click.version_option(package_name="sclre")
def main() -> None:
    """Superclass Learning with Representation Enhancement (CVPR 2023), replicated."""


@main.command()
@click.argument("notebook", nargs=-1)
@click.option("--profile", default="demo", show_default=True, help="demo, cpu or paper.")
@click.option("--out", default="results", show_default=True, help="Writes to OUT/<profile>/.")
@click.option("--fresh", is_flag=True, help="Train the runs that have only a shipped record.")
@click.option("--jobs", type=click.IntRange(1), help="Runs to train at once.")
@click.option("--slurm", is_flag=True, help="A Slurm job a run; -p sets partition, minutes, gpus.")
@click.option("-p", "given", nargs=2, multiple=True, metavar="NAME VALUE", help="A parameter.")
def reproduce(
    notebook: tuple[str, ...], given: tuple[tuple[str, str], ...], **options: Any
) -> None:
    """Run the notebooks: all of them, or those named by a unique prefix."""
    from sclre.report import driver

    if failures := driver.reproduce(driver.select(notebook), options | dict(given)):
        raise click.ClickException("\n".join([f"{len(failures)} notebooks failed.", *failures]))


@main.command()
@click.argument("dataset", metavar="DATA")
@_GROUPS
@click.option("--recipe", help="pretrained (for a folder), fast (for a name), best or paper.")
@click.option(
    "--method", help="sclre, baseline, supcon, simclr or a variant. A folder tries several."
)
@click.option("--set", "assignments", multiple=True, metavar="NAME=VALUE", help="Any setting.")
@click.option("--out", type=_PATH, help="The folder to save the model in.")
def train(assignments: tuple[str, ...], out: Path | None, **options: Any) -> None:
    """Train on a folder of photos, or on a named dataset such as cifar100-4."""
    from sclre.config import Config
    from sclre.parameters import from_text

    settings = {name: value for name, value in options.items() if value is not None}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise SettingsError(f"--set takes NAME=VALUE, not {assignment!r}.")
        settings[name.strip()] = from_text(value.strip())
    config = Config(**settings)

    from sclre import dispatch
    from sclre.data.manifest import is_folder
    from sclre.training.folder import check_destination

    if out:
        check_destination(out)
    elif is_folder(config.dataset):
        raise SettingsError("Name a folder for the model and its report, as in --out model/.")
    run = dispatch.train(config)
    click.echo(run.summary)
    if out:
        run.save(out)
        click.echo(f"Saved the model in {out}.", err=True)


@main.command()
@click.argument("model", metavar="DIR", type=_PATH)
@click.argument("images", metavar="PATH...", nargs=-1, required=True, type=_PATH)
def predict(model: Path, images: tuple[Path, ...]) -> None:
    """Classify image files or folders, and print CSV."""
    from sclre import dispatch
    from sclre.report.files import as_csv

    unreadable = 0
    for number, rows in enumerate(dispatch.load(model).predict_stream(images)):
        click.echo(as_csv(rows.round(6), header=number == 0), nl=False)
        unreadable += rows.error.count()
    if unreadable:
        raise click.ClickException(f"{unreadable} files could not be read; see the error column.")


@main.command()
@click.argument("photos", metavar="DATA", type=_PATH)
@_GROUPS
def check(photos: Path, groups: Path | None) -> None:
    """Count a folder's photos, and name the unreadable ones and the copies."""
    from sclre.photos import survey

    found = survey.check(photos, groups)
    click.echo(found.describe(most=None))
    found.raise_unreadable()


@main.command()
@click.argument("model", metavar="DIR", type=_PATH)
@click.argument("photos", metavar="DATA", type=_PATH)
@_GROUPS
@click.option("--out", type=_PATH, help="The report's file.  [default: DIR/evaluation.html]")
def evaluate(model: Path, photos: Path, groups: Path | None, out: Path | None) -> None:
    """Score a model on new labelled photos, and write a report."""
    from sclre import dispatch
    from sclre.photos import evaluation
    from sclre.photos.report import check_destination

    out = out or model / "evaluation.html"
    check_destination(out)
    report = evaluation.evaluate(dispatch.load(model), photos, groups)
    click.echo(report.summary)
    report.save(out)
    click.echo(f"Wrote {out}.", err=True)


@main.command()
@click.argument("name", required=False)
@click.option("--yes", is_flag=True, help="Do not ask before a download of over 5 GB.")
def data(name: str | None, yes: bool) -> None:
    """List the datasets and where they are looked for; or download and check NAME."""
    from sclre.config import Config
    from sclre.data import cache, download, features, source
    from sclre.data.manifest import manifests
    from sclre.errors import DataError

    if name is None:
        for manifest in manifests().values():
            try:
                files = source.source_files(manifest)
                state = f"found: {os.path.commonpath(files)}" if files else manifest.absence
            except DataError as error:
                state = str(error)
            click.echo(f"{manifest.name} ({', '.join(manifest.datasets)})\n  {state}")
        return
    known = {key: m for m in manifests().values() for key in (m.name, *m.datasets)}
    if name not in known:
        raise unknown("dataset", name, known)
    manifest = known[name]
    if download.is_needed(manifest):
        size = sum(item.bytes or 0 for item in download.missing(manifest))
        if size > download.ASK_ABOVE_BYTES and not yes:
            click.confirm(
                f"Download {size / 1e9:.0f} GB into {manifest.folder}?", abort=True, err=True
            )
        download.download(manifest)
    if hasattr(source.reader(manifest), "samples"):
        size = Config(dataset=next(iter(manifest.datasets))).image_size
        count = len(cache.decoded(manifest, size).rows)
    else:
        count = len(features.load(manifest)[0].labels)
    click.echo(f"{manifest.name}: {count:,} images, checked. Credit: {manifest.credit}.")


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("jupyter_options", nargs=-1, type=click.UNPROCESSED)
def lab(jupyter_options: tuple[str, ...]) -> None:
    """Open the notebooks in JupyterLab. Outside a checkout, they are copied to ./notebooks."""
    from sclre.report.driver import lab_folder

    folder = lab_folder()
    command = [sys.executable, "-m", "jupyterlab", f"--FileContentsManager.preferred_dir={folder}"]
    sys.exit(subprocess.call([*command, *jupyter_options], cwd=folder.parent))
