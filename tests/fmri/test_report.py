from html.parser import HTMLParser

import matplotlib.pyplot as plt
import pytest

from tests.fmri.helpers import fit, fit_fingers, make_events, make_img


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(report.get_standalone())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_report_shows_the_maps_and_their_clusters(tmp_path):
    model, open_figures = fit_fingers(), plt.get_fignums()
    report = model.generate_report({"Tapping": "movement", "Drift": "drift_6"}, alpha=0.01)
    page, result = Page(report), model.threshold_contrast("movement", alpha=0.01)
    assert "Contrast: Tapping" in page.text
    assert f"cutoff for z is {result.threshold:.2f}" in page.text
    assert f"{result.clusters['Peak Stat'][0]:.2f}" in page.text
    assert f"{model.alpha_:.3g}" in page.text
    assert plt.get_fignums() == open_figures
    report.save_as_html(tmp_path / "report.html")
    assert "Tapping" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_names_stay_text():
    names = ['"><script>x</script>', r"$\win$ {{ 7 * 7 }} $body"]
    events = make_events(names)
    model = fit(make_img(0, dict.fromkeys(names, 2.0), events), events, subject_label="<u>1</u>")
    page = Page(model.generate_report(names, title="<i>pilot</i>"))
    assert not {"script", "u", "i"} & set(page.tags)
    assert page.tags.count("img") == 4
    for text in (*names, "<u>1</u>", "<i>pilot</i>"):
        assert text in page.text


@pytest.mark.parametrize("contrasts", [None, "a", [1, -1]])
def test_a_single_slice_without_findings(contrasts):
    page = Page(fit(make_img().slicer[:, :, :1]).generate_report(contrasts, alpha=1e-6))
    assert page.tags.count("img") == 2
    assert ("No cluster is significant" in page.text) == (contrasts is not None)
