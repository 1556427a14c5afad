"""Self-contained HTML pages. They are built as trees, so a user's text can only ever be text."""

import base64
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import cv2
import numpy as np

from prereglib.io.atomic import write_text

Content = Element | str | None
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def tag(name: str, /, *children: Content, **attributes: object) -> Element:
    """An element. In attribute names a last underscore is dropped, and others become hyphens."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()})
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + child
        elif child:
            element.text = (element.text or "") + child
    return element


def table(headings: Sequence[str], rows: Iterable[Sequence[Content]]) -> Element | None:
    """Nothing if there are no rows."""
    body = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    head = tag("thead", tag("tr", *(tag("th", heading, scope="col") for heading in headings))) if headings else None
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scroll") if body else None


def section(title: str, explanation: str, *parts: Content) -> Element | None:
    """Nothing if there are no parts."""
    if all(part is None for part in parts):
        return None
    return tag("section", tag("h2", title), tag("p", explanation, class_="aside") if explanation else None, *parts)


def figure(picture: np.ndarray, caption: str) -> Element:
    jpeg = cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
    return tag("figure", tag("img", src=source, alt=caption), tag("figcaption", caption))


def write_page(path: str | Path, title: str, *parts: Content) -> None:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", files(__package__).joinpath("page.css").read_text(encoding="utf-8")),
    )
    page = tag("html", head, tag("body", tag("h1", title), *parts), lang="en")
    write_text(path, f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n")
