"""The scene's transforms and pictures against the library's own geometry."""

import cv2
import numpy as np
import pytest
import slicer
from scene_checks import RAS, carried, picture, place, volume_of
from shapes import sphere
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkFiltersSources import vtkCubeSource

from prereglib import InputError, export
from prereglib.catalog.deformation import GridModes
from prereglib.catalog.model import OrganModel
from prereglib.catalog.volume import Volume
from prereglib.geometry.camera import Camera
from prereglib.geometry.mesh import Mesh
from prereglib.geometry.pose import make_pose, transform
from prereglib.io.calibration import write_calibration
from prereglib.io.model_file import write_models
from prereglib.io.pictures import read_mask, read_picture, write_picture
from prereglib.scene import annotations, coordinates, picking

TURN = make_pose([0.3, -0.5, 0.2], [12, -7, 30])


def transform_node(matrix):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


def inside_organ(result, count=200):
    vertices_mm = result.anatomy.organs["kidney"].surface.vertices_mm
    return np.random.default_rng(0).uniform(vertices_mm.min(axis=0), vertices_mm.max(axis=0), (count, 3))


def test_the_scenes_transforms_move_a_ct_voxel_where_the_library_does(tracked, tracking, catalog):
    ct, ijk_to_ras = tracking.node("deformedCT"), vtkMatrix4x4()
    ct.GetIJKToRASMatrix(ijk_to_ras)
    voxels = np.random.default_rng(0).integers(0, ct.GetImageData().GetDimensions(), (300, 3))
    points_mm = transform(slicer.util.arrayFromVTKMatrix(ijk_to_ras), voxels) * RAS
    camera_frame = tracking.node("camera").GetParentTransformNode()
    for frame in (0, 7, 11):
        tracking.showFrame(frame)
        found_mm = carried(points_mm, ct.GetParentTransformNode(), camera_frame)
        assert np.abs(found_mm - tracking.result().locate(points_mm, frame)).max() < 1e-3
    assert tracking.node("ct").GetParentTransformNode() is None

    catalog.showShape(5)
    model = tracking.result().anatomy.organs["kidney"]
    expected_mm = model.modes.embed(points_mm).at(model.catalog.weights[5])
    assert np.abs(expected_mm - points_mm).max() > 1
    assert np.abs(carried(points_mm, ct.GetParentTransformNode()) - expected_mm).max() < 1e-3


def test_exported_transforms_read_by_slicer_move_points_as_we_do(command_result, tmp_path, scene):
    export(command_result, tmp_path, ["transforms"], frames=[9])
    points_mm = inside_organ(command_result)
    expected_mm = command_result.locate(points_mm, 9)
    # Slicer takes an ITK file for the resampling direction, so each moves a node the opposite way to its name.
    to_camera, to_ct = (
        slicer.modules.transforms.logic().AddTransform(str(tmp_path / f"transforms/{name}/kidney/000009.h5"), scene)
        for name in ("left-camera-to-ct-lps", "ct-lps-to-left-camera")
    )
    for found_mm, wanted_mm in (
        (carried(points_mm, to_camera), expected_mm),
        (carried(expected_mm, None, to_camera), points_mm),
        (carried(expected_mm, to_ct), points_mm),
        (carried(points_mm, None, to_ct), expected_mm),
    ):
        assert np.linalg.norm(found_mm - wanted_mm, axis=1).max() < 0.1


def test_a_points_pixel_agrees_between_solver_display_and_export(catalog, registration, tmp_path):
    """With unequal focal lengths, a principal point 75 px off centre and strong distortion."""
    matrix, distortion = (
        np.array([[520.0, 0, 395.2], [0, 540, 205.7], [0, 0, 1]]),
        np.array([-0.23, 0.1, 2e-3, -1e-3, 0]),
    )
    write_calibration(tmp_path / "camera.yaml", {"left": Camera(640, 480, matrix, distortion)})
    ball, centre_mm = sphere(1.0), np.array([-24.0, 3, -17])
    bead = Mesh(1.5 * ball.vertices_mm + centre_mm, ball.faces)
    modes = GridModes(np.full(3, -50.0), 100.0, np.zeros((2, 2, 2, 3), "f4"), np.zeros((2, 2, 2, 3, 1), "f4"))
    write_models(tmp_path / "model.npz", {"organ": OrganModel("organ", sphere(40.0), {"bead": bead}, {}, modes)})
    catalog.loadModel(tmp_path / "model.npz")
    registration.useVolumes(volume_of(np.zeros((480, 640, 3), np.uint8)))
    registration.loadCalibration(tmp_path / "camera.yaml")

    def seen(points_mm):
        turn, shift_mm = np.array([1.5, 0.1, -0.1]), np.array([-22.0, 8, 105])
        return cv2.projectPoints(points_mm, turn, shift_mm, matrix, distortion)[0].reshape(-1, 2)

    landmarks_mm = 40 * np.array([[0, -1, 0], [0.6, -0.8, 0], [-0.6, -0.8, 0], [0, -0.8, 0.6], [0.48, -0.8, -0.36]])
    for point_mm in landmarks_mm:
        catalog.markups("landmarks").AddControlPoint(point_mm * RAS)
    place(registration.marks("landmarks"), *seen(landmarks_mm))
    for name, value in {"hidden": ["organ"], "showUncertainty": False, "depthShading": False, "rigid": True}.items():
        registration.setValue(name, value)
    result = registration.register()
    registration.export(tmp_path / "out", ["masks", "overlay"])

    def middle_px(drawn):
        rows, columns = np.nonzero(drawn[100:])  # Below the caption.
        outline = cv2.convexHull(np.column_stack([columns, rows + 100]).astype(np.float32))
        return np.array([(moments := cv2.moments(outline))["m10"], moments["m01"]]) / moments["m00"]

    solver_px = result.rig["left"].project(result.locate(centre_mm, 0))[0]
    for found_px in (
        seen(centre_mm[None])[0],
        middle_px(picture(registration).max(axis=2) > 110),
        middle_px(read_mask(tmp_path / "out/masks/left/bead/000000.png")),
        middle_px(read_picture(next((tmp_path / "out").glob("overlay*"))).max(axis=2) > 110),
    ):
        assert np.linalg.norm(found_px - solver_px) < 0.5


def test_transforms_above_the_inputs_are_honoured_and_ours_are_not(opened, catalog):
    def inputs():
        arguments = picking.build_arguments()
        mask = arguments["shapes"]["tumour"]
        return np.vstack(
            [transform(mask.index_to_ct, np.argwhere(mask.values)).mean(axis=0), arguments["landmarks_mm"]]
        )

    before_mm, parent = inputs(), transform_node(TURN)
    for role in ("segmentation", "landmarks", "ct"):
        catalog.node(role).SetAndObserveTransformNodeID(parent.GetID())
    expected_mm = transform(TURN, before_mm * RAS) * RAS
    np.testing.assert_allclose(inputs(), expected_mm, atol=1e-6)
    assert catalog.outdated()

    parent.SetAndObserveTransformNodeID(catalog.organNodes().deformation.GetID())
    catalog.setWeight(0, 3)
    np.testing.assert_allclose(inputs(), expected_mm, atol=1e-6)
    own, shown = (coordinates.read_volume(catalog.node(role)).index_to_ct for role in ("ct", "deformedCT"))
    np.testing.assert_allclose(shown, coordinates.FLIP_POSE @ TURN @ coordinates.FLIP_POSE @ own, atol=1e-6)


def test_a_model_of_quadrilaterals_is_read_in_lps_under_its_transform(catalog):
    cube = vtkCubeSource()
    cube.SetBounds(0, 10, 0, 20, 0, 30)
    cube.Update()
    node = slicer.modules.models.logic().AddModel(cube.GetOutput())
    node.SetName("Leber")
    node.SetAndObserveTransformNodeID(transform_node(TURN).GetID())
    catalog.pick("Leber")
    mesh = picking.build_arguments()["shapes"]["Leber"]
    assert mesh.volume_mm3 == pytest.approx(6000)
    np.testing.assert_allclose(mesh.vertices_mm.mean(axis=0), transform(TURN, np.array([5, 10, 15])) * RAS, atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_masks_on_oblique_grids_keep_their_place(scene, seed):
    rng = np.random.default_rng(seed)
    index_to_ct = make_pose(rng.normal(size=3), rng.normal(0, 100, 3)) @ np.diag([*rng.uniform(0.5, 5, 3), 1])
    mask = Volume(rng.random(rng.integers(2, 9, 3)) > 0.7, index_to_ct)
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segment_id = node.GetSegmentation().AddEmptySegment()
    coordinates.set_segment(node, segment_id, mask)
    read = coordinates.segment_shape(node, segment_id)
    np.testing.assert_allclose(*(transform(v.index_to_ct, np.argwhere(v.values)) for v in (mask, read)), atol=1e-6)


@pytest.mark.parametrize("route", ["file", "volume", "rgba", "saved"])
def test_a_red_f_stays_red_and_upright_and_a_click_finds_it(registration, scene, tmp_path, route):
    drawn = cv2.putText(np.full((60, 80, 3), 20, np.uint8), "F", (3, 25), 0, 1, (255, 0, 0), 2)
    if route in ("file", "saved"):
        write_picture(tmp_path / "Fälle 肝臓 (2).png", drawn)
        registration.openPictures(tmp_path / "Fälle 肝臓 (2).png")
    else:
        registration.useVolumes(volume_of(cv2.cvtColor(drawn, cv2.COLOR_RGB2RGBA) if route == "rgba" else drawn))
    place(registration.marks("patches", "tool"), (14.5, 13.5))
    if route == "saved":
        scene.WriteToMRB(str(tmp_path / "scene.mrb"))
        scene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    (patch,) = annotations.read()[0].patches
    assert (patch.left, patch.top, patch.right, patch.bottom) == (3, 2, 27, 26)

    registration.clearMarks()
    np.testing.assert_array_equal(picture(registration), drawn)


def test_the_eyes_view_shows_the_picture_upright_and_maps_clicks_to_its_pixels(registration, scene):
    drawn = np.zeros((60, 80, 3), np.uint8)
    drawn[10:14, 20:26, 0] = 255
    registration.useVolumes(volume_of(drawn))
    view = slicer.vtkMRMLSliceLogic()
    view.SetMRMLScene(scene)
    node = view.AddSliceNode("PreRegLeft")
    try:
        node.SetDimensions(160, 200, 1)
        registration.showViews()
        view.UpdatePipeline()
        (producer := view.GetImageDataConnection().GetProducer()).Update()
        on_screen = vtk_to_numpy(producer.GetOutputDataObject(0).GetPointData().GetScalars()).reshape(200, 160, -1)
        up, across = np.argwhere(on_screen[..., 0] > 127).mean(axis=0)
        clicked_ras = node.GetXYToRAS().MultiplyPoint([across, up, 0, 1])
    finally:
        view.SetMRMLScene(None)
        for each in (node, scene.GetSingletonNode("PreRegLeft", "vtkMRMLSliceCompositeNode")):
            scene.RemoveNode(each)
    assert (across, 200 - up) == pytest.approx((46, 40 + 24), abs=1.5)
    assert clicked_ras[:3] == pytest.approx((-22.5, -11.5, 0), abs=0.3)


def test_a_ct_is_no_picture(opened, registration):
    with pytest.raises(InputError, match=r"CT is \d+×\d+×\d+.*one slice"):
        registration.useVolumes(registration.node("ct"))
    assert registration.source() == "video"
