"""Slicer's views without their Qt frames: its real displayable managers and mouse handling, drawn off screen."""

import numpy as np
import slicer
import vtk
from PySide6 import QtCore
from vtkmodules.util.numpy_support import vtk_to_numpy

SIZE_PX = (640, 480)


class View:
    def __init__(self, node, factory, managers, mouse):
        self.node, self._mouse = node, mouse
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkEGLRenderWindow()
        self.window.SetSize(SIZE_PX)
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self.window)
        self._interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self._interactor.EnableRenderOff()
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for name in managers:
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(factory, self.renderer)
        self._managers.SetMRMLDisplayableNode(node)
        mouse.SetDisplayableManagers(self._managers)
        mouse.SetInteractor(self._interactor)

    def send(self, event, position_px=None):
        """A mouse event such as `MouseMoveEvent`, at a pixel counted from the view's bottom left."""
        if position_px is not None:
            self._interactor.SetEventPosition(*position_px)
        self._interactor.InvokeEvent(event)

    def picture(self):
        """(H, W, 3): what the view shows."""
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.Update()
        return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(*SIZE_PX[::-1], 3)[::-1].copy()


class SliceView(View):
    def __init__(self, node):
        application = slicer.app.applicationLogic()
        self._logic = logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        logic.SetSliceNode(node)
        application.GetSliceLogics().AddItem(logic)
        mouse = slicer.vtkMRMLSliceViewInteractorStyle()
        managers = [
            "vtkMRMLModelSliceDisplayableManager",
            "vtkMRMLCrosshairDisplayableManager",
            "vtkMRMLMarkupsDisplayableManager",
            "vtkMRMLSegmentationsDisplayableManager2D",
        ]
        super().__init__(node, slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), managers, mouse)
        mouse.SetSliceLogic(logic)
        self._image = vtk.vtkActor2D(mapper=vtk.vtkImageMapper(color_window=255, color_level=127.5))
        self._image.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self._image)
        # Qt gives a new view its size only once the event loop runs.
        QtCore.QTimer.singleShot(0, lambda: logic.ResizeSliceNode(*SIZE_PX))

    def sliceLogic(self):
        return self._logic

    def pixel_at(self, position_ras):
        """Where a point is drawn, in fractions of the view's pixels."""
        xy_to_ras = slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS())
        return np.linalg.solve(xy_to_ras, [*position_ras, 1])[:2]

    def aim(self, position_ras):
        """Pans and scrolls until a point lies exactly on the middle pixel, and returns that pixel."""
        middle_px = [side // 2 for side in SIZE_PX]
        under_mouse = self.node.GetXYToRAS().MultiplyPoint([*middle_px, 0, 1])[:3]
        slice_to_ras = slicer.util.arrayFromVTKMatrix(self.node.GetSliceToRAS())
        slice_to_ras[:3, 3] += np.subtract(position_ras, under_mouse)
        slicer.util.updateVTKMatrixFromArray(self.node.GetSliceToRAS(), slice_to_ras)
        self.node.UpdateMatrices()
        return middle_px

    def picture(self):
        self._image.GetMapper().SetInputConnection(self._logic.GetImageDataConnection())
        self._image.SetVisibility(self._logic.GetImageDataConnection() is not None)
        return super().picture()


class ThreeDView(View):
    def __init__(self, node):
        application = slicer.app.applicationLogic()
        self._logic = logic = slicer.vtkMRMLViewLogic()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        logic.SetName(node.GetLayoutName())
        application.GetViewLogics().AddItem(logic)
        managers = [
            "vtkMRMLCameraDisplayableManager",
            "vtkMRMLViewDisplayableManager",
            "vtkMRMLModelDisplayableManager",
            "vtkMRMLMarkupsDisplayableManager",
            "vtkMRMLSegmentationsDisplayableManager3D",
        ]
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        super().__init__(node, factory, managers, slicer.vtkMRMLThreeDViewInteractorStyle())

    def reset(self):
        """Centres on what is shown, without the box and its letters."""
        self.node.SetBoxVisible(False)
        self.node.SetAxisLabelsVisible(False)
        self.renderer.ResetCamera()
        self.node.SetAxisLabelsVisible(True)
        self.node.SetBoxVisible(True)


class LayoutManager:
    """Gives a view to each slice and 3D view node that Slicer's own layout logic makes."""

    def __init__(self):
        self.views = {}
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)

    def layoutLogic(self):
        return self._logic

    @property
    def layout(self):
        return self._logic.GetLayoutNode().GetViewArrangement()

    def setLayout(self, identifier):
        self._logic.GetLayoutNode().SetViewArrangement(identifier)
        for node in list(self._logic.GetViewNodes()):
            kind = {"vtkMRMLSliceNode": SliceView, "vtkMRMLViewNode": ThreeDView}.get(node.GetClassName())
            if kind and node.GetLayoutName() not in self.views:
                self.views[node.GetLayoutName()] = kind(node)

    def resetSliceViews(self):
        for view in self.views.values():
            if isinstance(view, SliceView):
                view.sliceLogic().FitSliceToAll()

    def resetThreeDViews(self):
        self.views["1"].reset()

    def sliceWidget(self, name):
        return self.views.get(name)
