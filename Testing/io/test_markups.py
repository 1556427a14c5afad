import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prereglib.errors import InputError
from prereglib.io.markups import FCSV_COLUMNS, read_curves, read_points, write_curves, write_points
from prereglib.io.table import parse_number

POINTS = {"L1": [1.5, -2.25, 3.0], "Pôle, upper": [-40.0, 5.125, 60.5]}
POSITIONS = st.lists(st.floats(-2000, 2000), min_size=3, max_size=3)


def plain(points):
    return {name: position.tolist() for name, position in points.items()}


def markups(system="LPS", unit="mm", scale=(1, 1, 1)):
    points = [{"label": name, "position": np.multiply(p, scale).tolist()} for name, p in POINTS.items()]
    points.append({"label": "never placed", "position": "", "positionStatus": "undefined"})
    return json.dumps({"markups": [{"coordinateSystem": system, "coordinateUnits": unit, "controlPoints": points}]})


def fcsv(system, sign):
    rows = [
        f'{i},{sign * x},{sign * y},{z},0,0,0,1,1,1,0,"{n}",,\r,2,0' for i, (n, (x, y, z)) in enumerate(POINTS.items())
    ]
    rows.append("9,0,0,0,0,0,0,1,1,1,0,never placed,,,0,0")
    return "\n".join(["# Markups fiducial file version = 5.6", system, f"# columns = {FCSV_COLUMNS}", *rows])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lps.mrk.json", markups()),
        ("ras.mrk.json", markups("RAS", scale=(-1, -1, 1))),
        ("micrometres.mrk.json", markups(unit=["um", "UCUM", "micrometer"], scale=1000)),
        ("lps.fcsv", fcsv("# CoordinateSystem = LPS", 1)),
        ("ras.fcsv", fcsv("# CoordinateSystem = RAS", -1)),
        ("slicer-4.fcsv", fcsv("# CoordinateSystem = 0", -1)),
        ("unmarked.fcsv", fcsv("", -1)),
        ("slicer.csv", 'label,r,a,s,defined\nL1,-1.5,2.25,3,1\n"Pôle, upper",40,-5.125,60.5,1\nL3,0,0,0,0'),
        (
            "german.csv",
            "\ufeffPunkte;;;\r\n\r\nName;X (mm);Y (mm);Z (mm)\r\nL1;1,5;-2,25;3\r\n;;;\r\nPôle, upper;-40;5,125;60,5",
        ),
        ("shuffled.tsv", "z\tLabel\tnote\tx\ty\n3\t L1 \t\t1.5\t−2.25\n60.5\tPôle, upper\tfat\t-40\t5.125\n\n"),
        (
            "units.csv",
            "name;x;y;z\n-;cm;cm;cm\nL1;0.15;-0.225;0.3\nPôle, upper;-4;0.5125;6.05\nTotal;-3.85;0.2875;6.35",
        ),
        ("spaces.txt", 'name  x  y  z\nL1 1.5 -2.25 3\n"Pôle, upper"   -40 5.125 60.5'),
    ],
)
def test_every_way_of_saving_gives_the_same_lps_points(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert plain(read_points(tmp_path / name)) == {name: pytest.approx(point) for name, point in POINTS.items()}


@pytest.mark.parametrize(
    "text", ["1042.25", "1042,25", "1,042.25", "1.042,25", "1\xa0042,25", "1'042.25", "1.04225E+03"]
)
def test_numbers_as_spreadsheets_write_them(text):
    assert parse_number(text) == 1042.25


def test_the_cases_coordinates_apply_only_where_the_file_is_silent(tmp_path):
    (tmp_path / "silent.csv").write_text("name,x,y,z\nA,1,2,3")
    (tmp_path / "stated.csv").write_text("name,l,p,s\nA,1,2,3")
    assert plain(read_points(tmp_path / "silent.csv", "RAS")) == {"A": [-1, -2, 3]}
    assert plain(read_points(tmp_path / "stated.csv", "RAS")) == {"A": [1, 2, 3]}


@given(
    st.lists(POSITIONS, min_size=1, max_size=5),
    st.text(st.characters(categories=["Ll", "Nd", "Pd", "Pe"], max_codepoint=0x17F), max_size=20),
)
def test_points_and_curves_survive_writing_and_reading(tmp_path_factory, positions, name):
    path = tmp_path_factory.getbasetemp() / "Fälle 肝臓 (2).mrk.json"
    points = {f"{name}{index}": position for index, position in enumerate(positions)}
    write_points(path, points)
    assert plain(read_points(path)) == points
    curves = [[*positions, [3000.0, 0, 0]], [[0.0, 0, 3000], *positions]]
    write_curves(path, curves)
    assert [curve.tolist() for curve in read_curves(path)] == curves


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,x,y,z\nA,1,5,2,5,3,5", "line 2: the row has 7 cells"),
        ("name,x,y,z\nA,1,,3", "line 2: y should be a number"),
        ("name,x,y,z\nA,1,nan,3", "y should be a number, not 'nan'"),
        ("name,x,y,z\nA,1,2,3\na,4,5,6", "two points are named 'a'"),
        ("name,x,y,z\nA,1,2,3e9", r"3e\+09 mm"),
        ("name,l,a,s\nA,1,2,3", "neither"),
        ("name,x,y,z", "0 placed points"),
        ("A,1,2,3", "needs a header row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "points.csv").write_text(text)
    with pytest.raises(InputError, match=rf"points\.csv.*{message}"):
        read_points(tmp_path / "points.csv")


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("4074_S_lm1.fcsv", 55, (-10.2321648, -3.71826, 6.6954888)),
        ("Gorilla_template_LM1.fcsv", 41, (-111.987, -312.757, -148.078)),
        ("L1.fcsv", 2, (-43.3769, -23.1343, 0)),
        ("A_J.mrk.json", 51, (-9.21016, -25.0792, 9.31477)),
    ],
)
def test_real_files_from_four_versions_of_slicer(shared, name, count, first):
    points = read_points(shared / "data/markups" / name)
    assert len(points) == count
    assert next(iter(points.values())) == pytest.approx(first)


@pytest.mark.parametrize("suffix", [".mrk.json", ".fcsv"])
@pytest.mark.parametrize("system", ["LPS", "RAS"])
def test_files_written_by_slicer_itself(tmp_path, suffix, system):
    slicer = pytest.importorskip("slicer")
    scene, node = slicer.vtkMRMLScene(), slicer.vtkMRMLMarkupsFiducialNode()
    scene.AddNode(node)
    for name, (x, y, z) in [*POINTS.items(), ("skipped", (1, 1, 1))]:
        node.AddControlPoint([-x, -y, z], name)
    node.UnsetNthControlPointPosition(2)
    storage = (
        slicer.vtkMRMLMarkupsFiducialStorageNode if suffix == ".fcsv" else slicer.vtkMRMLMarkupsJsonStorageNode
    )()
    scene.AddNode(storage)
    storage.SetCoordinateSystem(getattr(storage, f"CoordinateSystem{system}"))
    storage.SetFileName(str(tmp_path / f"points{suffix}"))
    assert storage.WriteData(node)
    assert plain(read_points(tmp_path / f"points{suffix}")) == POINTS


@pytest.mark.parametrize("rows", ['A,1.5,2,"-1,210.5"\nB,4,5,"-1,180"', 'A,"1,5",2,3\nB,4,5,-1.180'])
def test_grouped_thousands_are_never_read_as_decimals(tmp_path, rows):
    (tmp_path / "points.csv").write_text(f"name,x,y,z\n{rows}")
    with pytest.raises(InputError, match=r"line 3: z is -1.180, which may be thousands or decimals"):
        read_points(tmp_path / "points.csv")


def test_three_decimals_and_thousands_grouped_by_spaces_are_read(tmp_path):
    (tmp_path / "points.csv").write_text("name;x;y;z\n1.5;1,5;2,125;-1\xa0180", encoding="utf-8")
    assert read_points(tmp_path / "points.csv")["1.5"].tolist() == [1.5, 2.125, -1180]
