import io
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
from sklearn.datasets import load_iris


def iris():
    return load_iris(return_X_y=True, as_frame=True)


def rendered_texts(display):
    """Return the printed lines of text, without those that were read as math."""
    svg = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(svg, format="svg")
    return [node.text for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


def legend_texts(display):
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def offsets(collections):
    return np.concatenate([collection.get_offsets() for collection in collections])
