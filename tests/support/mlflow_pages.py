"""Reading MLflow's pages in a browser's `Tab`."""

import json

from support.processes import wait_for

NAME = "attributes.`Run Name`"
REPORT = "The study's report"

_COLUMN = """[...document.querySelectorAll('.ag-cell')]
  .filter(cell => cell.getAttribute('col-id') == %s)
  .map(cell => [
    Number(cell.parentElement.getAttribute('row-index')),
    (cell.querySelector('a') ?? cell).textContent,
  ])"""
_NAMES_ARE_WHOLE = """[...document.querySelectorAll('.ag-row a[href*="/runs/"]')].every(link => {
  const text = document.createRange();
  text.selectNodeContents(link);
  return text.getBoundingClientRect().right < link.closest('.ag-cell').getBoundingClientRect().right
})"""
_REPORT = """document.readyState == 'complete' && document.querySelector('td') && {
  widths: [...document.images].map(image => image.naturalWidth),
  links: [...document.links].map(link => link.getAttribute('href')),
}"""


def column(tab, name, rows):
    """A column of the table of runs from the top, once it has that many rows."""

    def filled():
        cells = [text for _, text in sorted(tab.value(_COLUMN % json.dumps(name)) or []) if text]
        return len(cells) == rows and cells

    return wait_for(filled, f"the table shows {name}")


def wait_for_whole_names(tab):
    """The table gets its columns' widths a moment after its rows."""
    tab.wait(_NAMES_ARE_WHOLE)


def has_training_layout(tab):
    """The side bar of the layout for generative AI has no model registry."""
    return "Model registry" in tab.wait("document.querySelector('nav').innerText")


def wait_for_run(tab, name):
    tab.wait(f"!document.querySelector('.ag-row') && {_has('h2', name)}")


def link(tab, text):
    """Where the first link with this text leads."""
    links = "[...document.querySelectorAll('a')]"
    return tab.wait(f"{links}.find(link => link.textContent.includes({json.dumps(text)}))?.href")


def follow_to_report(tab):
    """From a run's page, open the report, and check that it is whole in MLflow's pane."""
    with tab.follow(REPORT) as opened:
        opened.wait("!!document.querySelector('iframe')")
        assert has_training_layout(opened)
        assert {"figures", "tables"} <= set(opened.value("document.body.innerText").split())
        _check_report(opened.frame())
        opened.screenshot("report")


def _check_report(pane):
    report = pane.wait(_REPORT)
    assert min(report["widths"]) > 0
    # The pane is a sandbox without an address, so a link to another file would empty it.
    assert [each for each in report["links"] if not each.startswith("#")] == []
    for number, anchor in enumerate(report["links"]):
        pane.value(f"document.links[{number}].click()")
        part = f"document.querySelector({json.dumps(anchor)})"
        pane.wait(f"{part}.open && {part}.getBoundingClientRect().top < innerHeight")
        assert pane.wait(_REPORT) == report


def _has(selector, text):
    elements = f"[...document.querySelectorAll('{selector}')]"
    return f"{elements}.some(each => each.textContent.includes({json.dumps(text)}))"
