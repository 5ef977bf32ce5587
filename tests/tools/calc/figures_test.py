"""The figures in docs/algorithms.md are what the code makes today."""

import pathlib
import subprocess


def figure(name):
    return subprocess.check_output(["tests/tools/calc/figures", name], text=True)


def test_the_plot_is_current():
    assert pathlib.Path("docs/algorithms.svg").read_text() == figure("plot")


def test_the_table_of_errors_is_current():
    assert figure("error") in pathlib.Path("docs/algorithms.md").read_text()
