"""The test host is only worth something if it refuses what PythonQt refuses."""

import functools
import json

import pytest
from slicer_host import pythonqt

# Slicer's fork of PythonQt has `name`; the rest exist in Qt 5 only, and the panels must work with Qt 6 too.
MEANT_TO_DIFFER = ("R=b.name", "setMargin", "currentIndexChanged(QString)", "QRegExp")
# Classes that the panels never use.
NOT_IMITATED = ("QDir.separator",)


def answer(setup, statement):
    names = {"qt": pythonqt.qt_module()}
    exec(setup, names)
    try:
        exec(statement, names)
    except Exception as error:
        return "!" + type(error).__name__
    return "<method>" if callable(names["R"]) else repr(names["R"])


def test_the_host_answers_as_real_pythonqt_did(shared, qt, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    recorded = json.loads((shared / "notes" / "pythonqt-answers.json").read_text())
    expected = {
        statement: result
        for statement, result in recorded["answers"].items()
        if not any(part in statement for part in MEANT_TO_DIFFER + NOT_IMITATED)
    }
    answers = {statement: answer(recorded["setup"], statement) for statement in expected}
    pythonqt.faults.clear()
    assert len(expected) == len(recorded["answers"]) - 5
    assert answers == expected


def test_properties_are_values_and_nothing_else_can_be_written(qt):
    button = qt.QPushButton("Build")
    assert button.text == "Build"
    with pytest.raises(AttributeError):
        button.txet = "Build"
    with pytest.raises(ValueError, match="keyword"):
        qt.QPushButton(text="Build")


def test_what_pythonqt_only_prints_is_recorded_as_a_fault(qt):
    button = qt.QPushButton()
    assert not button.connect("clickd()", print)
    button.connect("clicked(bool)", functools.partial(lambda name: None, "surplus arguments reach a partial"))
    button.click()
    misspelt, raised = pythonqt.faults
    pythonqt.faults.clear()
    assert "clickd" in misspelt
    assert "TypeError" in raised
