"""Widgets in a page that has no kernel."""

import subprocess
from itertools import product

import anywidget
import ipywidgets as ui
import pytest
import traitlets
from playwright.sync_api import expect

from toys import command, tiny
from weightbook.workbook import controls, standalone

KERNEL = "With a kernel"


@pytest.fixture
def shown(read_offline, tmp_path):
    def show(*widgets):
        markup = "".join(map(standalone.fragment, widgets))
        (tmp_path / "page.html").write_text(f"<!doctype html><meta charset=utf-8>{markup}", "utf-8")
        tab = read_offline(tmp_path / "page.html")
        expect(tab.locator(".standalone[data-ready]")).to_have_count(markup.count('"application/gzip"'))
        return tab

    return show


def test_a_panel_shows_what_python_draws_at_every_setting_and_is_left_as_it_was(shown):
    rows = [[ui.Dropdown(options=[("<b>x", 1), ("y", 2)]), ui.IntSlider(4, 2, 6, 2, description="n")]]
    panel = controls.page([*rows, [ui.Checkbox(description="on")]], lambda *values: f"</script>{values}")
    tab = shown(panel, controls.page([[ui.Dropdown(options="ab", description="other")]], str.upper))
    assert panel.views[0].value.endswith("(1, 4, False)") and KERNEL not in tab.content()
    view = tab.locator("[data-view]")
    for (label, first), (place, n), on in product([("<b>x", 1), ("y", 2)], enumerate([2, 4, 6]), [0, 1]):
        tab.get_by_label("choice").select_option(label=label)
        tab.get_by_role("slider").fill(str(place))
        tab.get_by_label("on", exact=True).select_option(index=on)
        assert (view.all_inner_texts(), tab.locator("output").inner_text()) == (
            [str((first, n, bool(on))), "A"],
            str(n),
        )


def test_a_costly_panel_keeps_some_steps_of_its_slider_and_says_so(shown, monkeypatch):
    monkeypatch.setattr(standalone, "MAX_SECONDS", 0)
    drawn, rows = [], [[ui.IntSlider(7, 0, 300), ui.Dropdown(options="ab"), ui.Text("<i>c")]]
    tab = shown(controls.page(rows, lambda n, *_: drawn.append(n) or f"at {n}"))
    assert set(drawn) == {0, 7, 100, 200, 300} and len(drawn) == 6
    tab.get_by_role("slider").press("ArrowRight")
    expect(tab.locator("[data-view]")).to_have_text("at 100")
    expect(tab.locator(".standalone")).to_contain_text(KERNEL)
    expect(tab.locator(".standalone")).to_contain_text("<i>c")
    assert tab.locator("select").count() == 0


def test_a_setting_that_fails_leaves_a_still():
    panel = controls.page([[ui.IntSlider(1, 0, 2)]], lambda n: f"is {1 / n}")
    markup = standalone.fragment(panel)
    assert "is 1.0" in markup and "ZeroDivisionError" in markup and "<input" not in markup
    assert panel.controls[0].value == 1


def test_an_anywidget_runs_on_its_traits(shown):
    class Counter(anywidget.AnyWidget):
        _esm = """export default { render({ model, el }) {
          const show = () => (el.textContent = `½ of ${model.get("count")}`);
          el.onclick = () => (model.set("count", model.get("count") + 1), model.save_changes());
          model.on("change:count", show), show();
        } }"""
        count = traitlets.Int(4).tag(sync=True)

    tab = shown(Counter())
    tab.get_by_text("½ of 4").click()
    expect(tab.get_by_text("½ of 5")).to_be_visible()


def test_a_panels_sliders_report_every_move_and_its_texts_need_not():
    slider, text = ui.IntSlider(continuous_update=False), ui.Text(continuous_update=False)
    controls.page([[slider, text]], lambda *_: "")
    assert slider.continuous_update and not text.continuous_update


def test_a_run_puts_each_widget_in_its_page_and_none_in_its_notebook(read_offline, tmp_path):
    path = tiny(
        tmp_path,
        "1_toy",
        "import ipywidgets as ui\nfrom weightbook.workbook import controls, inputs, standalone, transfer",
        "controls.page([[ui.IntSlider(2, 0, 3)]], lambda n: f'square {n * n}')",
        "ui.VBox([ui.Button(description='Ask'), ui.HTML('so far ' + 'nothing')])",
        "standalone.Fragment('<p>the ' + 'weights</p>')",
        "inputs.chooser('1_toy', globals(), PICTURE='Yours')",
        "(saved := run.folder / 'a #1.txt').write_text('x')\ndisplay(transfer.downloads(saved))",
    )
    subprocess.run(command(path), cwd=tmp_path, check=True, capture_output=True)
    [page] = tmp_path.glob("**/1_toy/1_toy.html")
    tab, executed = read_offline(page), page.with_suffix(".ipynb").read_text("utf-8")
    expect(tab.locator("[data-ready]")).to_be_visible()
    tab.get_by_role("slider").press("ArrowRight")
    texts = ["square 9", "so far nothing", "the weights", "a #1.txt"]
    expect(tab.locator(".output")).to_contain_text(texts)
    expect(tab.get_by_role("button", name="Ask")).to_be_disabled()
    assert "Run the notebook" not in tab.content() and tab.locator("input[type=file]").count() == 0
    assert not any(text in executed for text in (standalone.MIME, "square 4", *texts[:3]))


def test_a_reopened_notebook_says_to_run_it(lab):
    start = "from weightbook.workbook.notebook import start\nrun = start('toy', globals(), uses_gpu=False)"
    tab = lab("OUT = 'out'", start, "import ipywidgets\nipywidgets.Button(description='Ask')")
    expect(tab.get_by_role("button", name="Ask", exact=True)).to_be_visible(timeout=180_000)
    tab.evaluate("window.jupyterapp.shell.currentWidget.context.save()")
    tab.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    tab.reload()
    lost = tab.get_by_text("model not found")
    expect(lost).to_be_attached(timeout=180_000)
    expect(lost).to_be_hidden()
    assert "Run the notebook" in lost.evaluate("node => getComputedStyle(node, '::before').content")
