"""Checks the extension against checkouts of Slicer's and CTK's source, which are not part of this project.

    python Testing/check_against_slicer.py SLICER_SOURCE CTK_SOURCE

It compares the test host's stand-ins and the extension's MRML calls with the real headers, runs Slicer's drag-and-drop
search on this checkout, builds and installs the CMake project with Slicer's real macros, and then opens each panel from
the installed layout on Slicer's real base classes. It needs CMake 3.28, make, and a C and C++ compiler.
"""

import argparse
import re
import runpy
import subprocess
import sys
import tempfile
import types
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
MODULES = ["ContourRegistration", "PreopIntraopSeg", "ShapeCatalog"]
INSTALLED = "lib/Slicer-5.12/qt-scripted-modules"

# A build of Slicer generates these two files. Ours set the same variables, and include the macros unchanged.
SLICER_CONFIG = """
set(Slicer_CMAKE_DIR "{slicer}/CMake")
set(Slicer_EXTENSIONS_CMAKE_DIR "{slicer}/Extensions/CMake")
set(CTK_CMAKE_DIR "{ctk}/CMake")
list(APPEND CMAKE_MODULE_PATH ${{CMAKE_CURRENT_LIST_DIR}}
  ${{Slicer_CMAKE_DIR}} ${{Slicer_EXTENSIONS_CMAKE_DIR}} ${{CTK_CMAKE_DIR}})
set(Slicer_USE_FILE "${{CMAKE_CURRENT_LIST_DIR}}/UseSlicer.cmake")
set(Slicer_EXTENSION_GENERATE_CONFIG "${{Slicer_CMAKE_DIR}}/SlicerExtensionGenerateConfig.cmake")
set(Slicer_EXTENSION_CPACK "${{Slicer_CMAKE_DIR}}/SlicerExtensionCPack.cmake")
set(Slicer_PYTHON_MODULE_TEST_TEMPLATES_DIR "{slicer}/Base/QTCore/Testing/Python")
set(Slicer_USE_PYTHONQT ON)
set(Slicer_REVISION 0)
set(Slicer_WC_ROOT none)
set(Slicer_OS linux)
set(Slicer_ARCHITECTURE amd64)
set(Slicer_INSTALL_ROOT "./")
set(Slicer_SHARE_DIR share/Slicer-5.12)
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR {installed})
set(Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR ./{installed})
set(Slicer_LAUNCH_COMMAND Slicer)
set(Slicer_LAUNCHER_EXECUTABLE Slicer)
set(PYTHON_EXECUTABLE "{python}")
set(PYTHON_LIBRARIES none)
set(PYTHONINTERP_FOUND ON)
set(PYTHONLIBS_FOUND ON)
"""
USE_SLICER = """
set(EXTENSION_NAME ${PROJECT_NAME})
set(EXTENSION_SUPERBUILD_BINARY_DIR ${CMAKE_BINARY_DIR})
set(EXTENSION_BUILD_SUBDIRECTORY .)
set(EXTENSION_ENABLED 1)
foreach(macros CTest ExternalData ctkFunctionExtractOptimizedLibrary ctkMacroCompilePythonScript
    SlicerExtensionDescriptionSpec
    SlicerMacroBuildScriptedModule SlicerMacroPythonTesting SlicerMacroConfigureGenericPythonModuleTests)
  include(${macros})
endforeach()
"""


def header_of(name, sources):
    return next(path for source in sources for path in source.rglob(name + ".h")).read_text(encoding="utf-8")


def compare_stand_ins(sources):
    from slicer_host.application import SegmentEditor
    from slicer_host.views import LayoutManager
    from slicer_host.widgets import STAND_INS

    stand_ins = STAND_INS | {"qMRMLLayoutManager": LayoutManager, "qMRMLSegmentEditorWidget": SegmentEditor}
    for name, stand_in in stand_ins.items():
        header = header_of(name, sources)
        inherited = "Q_PROPERTY(QString text " if ": public QAbstractButton" in header else ""
        for member, value in vars(stand_in).items():
            if member.startswith("_") or member.endswith("Event") or member == "staticMetaObject":
                continue
            kind = type(value).__name__.lower()
            pattern = {
                "property": rf"Q_PROPERTY\(\s*\S+ {member} ",
                "signal": rf"(?s)(signals|Q_SIGNALS):.*void {member}\(",
                "function": rf"Q_INVOKABLE .* {member}\(|(?s:public (slots|Q_SLOTS):.* {member}\()",
                "int": rf"\b{member}\s*= 0x0*{value if kind == 'int' else 0:x},",
            }[kind]
            assert re.search(pattern, header + inherited), f"{name} has no {kind} {member} that Python can reach"
    print(f"The {len(stand_ins)} stand-ins offer nothing that the real headers lack.")


def compare_mrml_calls(slicer_source):
    """The tests run on one release's MRML, so look for each name that they use in this release's headers."""
    import slicer
    import vtk

    def members(module):
        return {member for name in dir(module) if name.startswith("vtk") for member in dir(getattr(module, name))}

    files = [*CHECKOUT.glob("prereglib/scene/**/*.py"), *CHECKOUT.glob("prereglib/panels/*.py")]
    code = "".join(path.read_text(encoding="utf-8") for path in files + [CHECKOUT / m / f"{m}.py" for m in MODULES])
    used = set(re.findall(r"\.([A-Z]\w+)", code)) & (members(slicer) - members(vtk))
    headers = [path for folder in ("Libs", "Modules", "Base") for path in (slicer_source / folder).rglob("vtk*.h")]
    declared = set(re.findall(r"\w+", "".join(path.read_text("utf-8", "replace") for path in headers)))
    # A macro declares `GetName` and `SetName` from `Name`.
    absent = [name for name in used if not {name, re.sub("^[GS]et", "", name)} & declared]
    assert not absent, f"This Slicer lacks {absent}"
    print(f"All {len(used)} MRML methods and constants in use are in this Slicer's headers.")


def drop_the_checkout(slicer_source):
    wizard = runpy.run_path(slicer_source / "Modules/Scripted/ExtensionWizard/ExtensionWizardLib/ModuleInfo.py")
    assert sorted(module.key for module in wizard["ModuleInfo"].findModules(str(CHECKOUT), 1)) == MODULES
    print("Drag and drop finds the three modules and nothing else.")


def install(slicer_source, ctk_source, folder):
    config = SLICER_CONFIG.format(slicer=slicer_source, ctk=ctk_source, installed=INSTALLED, python=sys.executable)
    (folder / "SlicerConfig.cmake").write_text(config)
    (folder / "UseSlicer.cmake").write_text(USE_SLICER)
    # The launcher and the upload to Slicer's server have no part in what is installed.
    (folder / "SlicerExtensionPackageAndUploadTarget.cmake").touch()
    (folder / "CTKAppLauncherConfig.cmake").write_text("function(ctkAppLauncherConfigureForExecutable)\nendfunction()")
    library = [path for path in (CHECKOUT / "prereglib").rglob("*.*") if "__pycache__" not in path.parts]
    build = folder / "build"
    for arguments in (
        ["-S", CHECKOUT, "-B", build, f"-DCMAKE_PREFIX_PATH={folder}", "-Wno-dev"],
        ["--build", build],
        ["--install", build, "--prefix", folder / "installed"],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    installed = folder / "installed" / INSTALLED
    assert all((installed / path.relative_to(CHECKOUT)).is_file() for path in library)
    assert sorted(path.stem for path in installed.glob("*.py")) == MODULES
    print(f"CMake installed the three modules and {len(library)} library files.")
    return installed


def open_installed(slicer_source, installed, folder):
    sys.path.insert(0, str(installed))  # Ahead of any other copy of the library.
    import slicer
    from slicer_host import application, user

    def real_base_classes():
        sys.modules["slicer.i18n"] = types.SimpleNamespace(tr=str)
        path = slicer_source / "Base/Python/slicer/ScriptedLoadableModule.py"
        return types.SimpleNamespace(**runpy.run_path(path))

    host = application.Application(folder, [installed / f"{name}.py" for name in MODULES], real_base_classes)
    person = user.User(host)
    for name in MODULES:
        person.open(name)
        assert not host.modules[name].icon.isNull()
        assert person.find("demoButton").isEnabled()
    assert Path(sys.modules["prereglib"].__file__).is_relative_to(installed)
    print("The three panels open from the installed layout.")
    for name in MODULES:
        slicer.selfTests[name]()
    host.close_panels()
    print("Their self-tests pass there.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("slicer_source", type=lambda text: Path(text).resolve())
    parser.add_argument("ctk_source", type=lambda text: Path(text).resolve())
    sources = parser.parse_args()
    compare_stand_ins([sources.slicer_source, sources.ctk_source])
    compare_mrml_calls(sources.slicer_source)
    drop_the_checkout(sources.slicer_source)
    with tempfile.TemporaryDirectory() as folder:
        installed = install(sources.slicer_source, sources.ctk_source, Path(folder))
        open_installed(sources.slicer_source, installed, Path(folder))


if __name__ == "__main__":
    main()
