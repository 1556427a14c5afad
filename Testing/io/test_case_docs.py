import ast
import re
from pathlib import Path

import pytest

from prereglib.io import case

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("name", "sections"),
    [
        ("case-file.md", [case.Case, case.CameraSection, case.VideoSection, case.ImagesSection]),
        ("case-file.md", [case.AnnotationEntry, case.RegistrationSettings]),
        ("tracking.md", [case.TrackingSettings]),
        ("outputs.md", [case.OutputSection]),
    ],
)
def test_every_key_is_documented(name, sections):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    keys = {key for section in sections for key in section.model_fields}
    assert keys - set(re.findall(r"`\[*(\w+)\]*`", page)) == set()


def test_every_troubleshooting_heading_is_part_of_a_message():
    trees = (ast.parse(file.read_bytes()) for file in (ROOT / "prereglib").rglob("*.py"))
    texts = "\n".join(str(node.value) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    lines = re.findall(r"^### .*", (ROOT / "docs/troubleshooting.md").read_text(encoding="utf-8"), re.MULTILINE)
    headings = re.findall(r"`(.*?)`", "\n".join(lines))
    assert headings
    assert [heading for heading in headings if heading not in texts] == []
