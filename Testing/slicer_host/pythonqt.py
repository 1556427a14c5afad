"""PySide6 objects as PythonQt shows them, so that code which would fail in Slicer fails here too.

Qt properties are values, keyword arguments and new attributes are refused, and enums are integers. Where PythonQt only
prints (an exception in a callback, a misspelt signal), the fault is also added to `faults`, which fails the test.
"""

import enum
import inspect
import numbers
import os
import traceback
import types

from PySide6 import QtCore, QtGui, QtWidgets

faults = []

_QT_TYPE = QtCore.QObject.__mro__[-2]  # Shiboken's base of every wrapped class.


class _Enum(int):
    """An integer that remembers which member it was, because PySide6 wants the member back."""

    def __new__(cls, member):
        number = super().__new__(cls, member.value)
        number._target = member
        return number

    def __or__(self, other):
        return _Enum(self._target | other._target)


def wrap(value):
    """What PythonQt hands to Python for a value from Qt."""
    if isinstance(value, enum.Enum):
        return _Enum(value)
    if isinstance(value, list | tuple):
        return tuple(wrap(item) for item in value)
    if isinstance(value, _QT_TYPE):
        return Instance(value)
    return value


def unwrap(value):
    """The PySide6 object behind a proxy, for tests that need more than PythonQt offers."""
    if isinstance(value, Instance | Class | _Enum):
        return value._target
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    if isinstance(value, os.PathLike):
        return str(value)
    return value


def _meta_property(target, name):
    if not isinstance(target, QtCore.QObject):
        return None
    meta = target.metaObject()
    index = meta.indexOfProperty(name)
    return meta.property(index) if index >= 0 else None


def _write_property(target, name, value):
    meta = _meta_property(target, name)
    if meta is None or not meta.isWritable():
        raise AttributeError(f"{type(target).__name__} has no writable property {name!r}")
    kind = meta.typeName()
    if kind == "bool":
        value = bool(value)
    elif kind == "QString":
        value = str(value)
    elif kind in ("int", "double") or meta.isEnumType():
        if not isinstance(value, numbers.Real):
            raise AttributeError(f"Property {name!r} of type {kind} does not accept {value!r}")
        value = float(value) if kind == "double" else int(value)
    if not meta.write(target, unwrap(value)):
        raise AttributeError(f"Property {name!r} of type {kind} does not accept {value!r}")


def _call(function, *arguments, **keywords):
    if keywords:
        raise ValueError("PythonQt takes no keyword arguments")
    return wrap(function(*map(unwrap, arguments)))


def _slot(callback, signature):
    """`callback` as PythonQt calls it: with no more arguments than a plain function names, and never raising."""
    count = offered = 0 if signature.endswith("()") else signature.count(",") + 1
    if inspect.isfunction(callback) or inspect.ismethod(callback):
        code = callback.__code__
        if not code.co_flags & inspect.CO_VARARGS:
            count = min(count, code.co_argcount - inspect.ismethod(callback))

    def deliver(*arguments):
        try:
            callback(*wrap(arguments[:count]))
        except Exception:
            faults.append(traceback.format_exc())

    # PySide6 picks a signal's overload by counting the slot's parameters.
    return (lambda: deliver(), lambda a: deliver(a), lambda a, b: deliver(a, b))[offered]


def _signatures(target):
    """The signals as C++ spells them. A stand-in lists those whose argument types PySide6 does not know."""
    meta = target.metaObject()
    methods = (meta.method(index) for index in range(meta.methodCount()))
    known = [m.methodSignature().toStdString() for m in methods if m.methodType() == m.MethodType.Signal]
    return [*getattr(target, "_signatures", ()), *(each for each in known if "PyObject" not in each)]


def _connect(target, signature, callback):
    if signature not in _signatures(target):
        faults.append(f"{type(target).__name__} has no signal {signature}")
        return False
    getattr(target, signature.partition("(")[0]).connect(_slot(callback, signature))
    return True


class Signal:
    def __init__(self, target, name):
        self._target, self._name = target, name

    def connect(self, callback):
        signature = next(each for each in _signatures(self._target) if each.startswith(self._name + "("))
        return _connect(self._target, signature, callback)


class Instance:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        target = self._target
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "name" and isinstance(target, QtCore.QObject):  # Slicer's fork of PythonQt adds this.
            return target.objectName()
        if name == "connect":
            return lambda signature, callback: _connect(target, signature, callback)
        if name == "singleShot":
            return Class(QtCore.QTimer).singleShot
        if _meta_property(target, name):
            return wrap(target.property(name))
        member = getattr(target, name)
        if isinstance(member, QtCore.SignalInstance):
            return Signal(target, name)
        written = name[3:4].lower() + name[4:]
        if name.startswith("set") and _meta_property(target, written):
            return lambda *value, **keywords: _call(lambda v: _write_property(target, written, v), *value, **keywords)
        return (lambda *arguments, **keywords: _call(member, *arguments, **keywords)) if callable(member) else member

    def __setattr__(self, name, value):
        _write_property(self._target, name, value)

    def __eq__(self, other):
        return self._target == unwrap(other)

    def __hash__(self):
        return id(self._target)


class Class:
    def __init__(self, target):
        self._target = target

    def __call__(self, *arguments, **keywords):
        return _call(self._target, *arguments, **keywords)

    def __getattr__(self, name):
        if name == "singleShot":
            return lambda msec, callback: QtCore.QTimer.singleShot(msec, _slot(callback, "timeout()"))
        member = getattr(self._target, name)
        if isinstance(member, type):
            return Class(member)
        if callable(member):
            return lambda *arguments, **keywords: _call(member, *arguments, **keywords)
        return wrap(member)


def qt_module():
    """The module that Slicer's scripts import as `qt`."""

    def find(name):
        for module in (QtWidgets, QtCore, QtGui):
            if not name.startswith("_") and hasattr(module, name):
                return Class(getattr(module, name))
        raise AttributeError(f"module 'qt' has no attribute {name!r}")

    qt = types.ModuleType("qt")
    qt.__getattr__ = find
    return qt
