"""Sphinx's settings. `make docs` builds the site."""

import re
from pathlib import Path
from typing import Any

import skmlx
import skmlx.dask
from skmlx._patch import public_modules

project = "skmlx"
release = skmlx.__version__
extensions = ["myst_parser", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "matplotlib.sphinxext.plot_directive"]
templates_path = ["_templates"]

html_theme = "furo"
html_title = f"skmlx {release}"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "literal"  # docstrings put code in single backticks
autodoc_inherit_docstrings = False
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_rtype = False

plot_formats = [("png", 110)]
plot_html_show_formats = plot_html_show_source_link = False


def write_api_index() -> None:
    """The API is whatever the modules' `__all__` say, so it cannot fall behind."""
    lines = [
        "API\n===\n",
        "Estimators also have what they inherit from scikit-learn, such as `get_params`, `score` and `set_output`.\n",
    ]
    for module in (skmlx, *public_modules(), skmlx.dask):
        if names := [name for name in module.__all__ if callable(getattr(module, name)) and "ipython" not in name]:
            path = module.__name__
            lines += [path, "-" * len(path), f"\n.. currentmodule:: {path}\n"]
            lines += [".. autosummary::\n   :toctree:\n   :signatures: none\n", *(f"   {name}" for name in names), ""]
    folder = Path(__file__).parent / "api"
    folder.mkdir(exist_ok=True)
    (folder / "index.rst").write_text("\n".join(lines))


def skip_borrowed(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """Show our own methods only: the class's docstring lists its attributes."""
    is_ours = str(getattr(member, "__module__", None)).startswith("skmlx")
    return skip or name.endswith("_request") or not (callable(member) and is_ours)


def escape_fitted_names(app: Any, what: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """Outside backticks, reStructuredText reads a name such as n_features_in_ as a link."""
    text = re.sub(r"(`[^`]*`)|(?<=[a-zA-Z])_\b", lambda found: found[1] or r"\_", "\n".join(lines))
    lines[:] = text.split("\n")


def setup(app: Any) -> None:
    write_api_index()
    app.connect("autodoc-skip-member", skip_borrowed)
    app.connect("autodoc-process-docstring", escape_fitted_names, priority=600)  # after napoleon
