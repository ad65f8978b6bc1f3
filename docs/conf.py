"""Build with ``sphinx-build -W docs docs/_build``. It runs the gallery and needs no network."""

import re

import sklearn_nnss02

project = "sklearn_nnss02"
release = sklearn_nnss02.__version__
copyright = "2027, the sklearn_nnss02 developers"

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
default_role = "literal"

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "download_all_examples": False,
    "abort_on_example_error": True,
}

html_theme = "pydata_sphinx_theme"
html_title = project
html_theme_options = {"header_links_before_dropdown": 6}


def unlink(app, what, name, obj, options, lines):
    """Inherited docstrings point into scikit-learn's own manual. Keep the text of those links."""
    lines[:] = [re.sub(r":(?:ref|term):`([^`<]+?)\s*(?:<[^>]*>)?`", r"``\1``", s) for s in lines]


def setup(app):
    app.connect("autodoc-process-docstring", unlink)
