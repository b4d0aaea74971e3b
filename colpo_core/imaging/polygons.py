"""Outlines in LabelMe and COCO files, as the regions that they enclose."""

import base64
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from colpo_core.imaging.decode import decode
from colpo_core.imaging.formats import BadImage, check_size

Shape = dict[str, Any]  # as in a LabelMe file; COCO's become the types "polygons" and "rle"
_NO_AREA = ("point", "points", "line", "linestrip")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError)


@dataclass
class Drawing:
    """The shapes that were drawn on one photo."""

    photo: str  # as the file names it
    width: int
    height: int
    is_upright: bool  # LabelMe applies the EXIF orientation; COCO does not say
    shapes: list[Shape] = field(default_factory=list)

    def region(self, shapes: list[Shape]) -> np.ndarray:
        """What some of its shapes cover. Raises BadImage."""
        check_size(self.width, self.height)
        canvas = Image.new("1", (self.width, self.height))
        try:
            for shape in shapes:
                _paint(canvas, shape)
        except _MALFORMED as error:
            raise BadImage(f"a shape in it is malformed ({error})") from error
        return np.array(canvas)


def parse_drawings(data: bytes) -> list[Drawing]:
    """The drawings in a JSON file; none if it is of another kind. Raises BadImage."""
    try:
        content = json.loads(data)
        if isinstance(content, dict) and {"shapes", "imagePath"} <= content.keys():
            return [_labelme(content)]
        is_coco = isinstance(content, dict) and {"images", "annotations", "categories"} <= content.keys()
        return _coco(content) if is_coco else []
    except (*_MALFORMED, RecursionError) as error:
        raise BadImage(f"it is no whole LabelMe or COCO file ({type(error).__name__}: {error})") from error


def _labelme(content: dict[str, Any]) -> Drawing:
    shapes = [
        shape | {"label": str(shape["label"])} for shape in content["shapes"] if shape.get("shape_type") not in _NO_AREA
    ]
    return Drawing(str(content["imagePath"]), int(content["imageWidth"]), int(content["imageHeight"]), True, shapes)


def _coco(content: dict[str, Any]) -> list[Drawing]:
    labels = {category["id"]: str(category["name"]) for category in content["categories"]}
    drawings = {
        image["id"]: Drawing(str(image["file_name"]), int(image["width"]), int(image["height"]), False)
        for image in content["images"]
    }
    for annotation in content["annotations"]:
        if outline := annotation.get("segmentation"):
            shape = {"shape_type": "rle" if isinstance(outline, dict) else "polygons", "points": outline}
        else:
            x, y, width, height = annotation["bbox"]
            shape = {"shape_type": "rectangle", "points": [(x, y), (x + width, y + height)]}
        drawings[annotation["image_id"]].shapes.append(shape | {"label": labels[annotation["category_id"]]})
    return list(drawings.values())


def _paint(canvas: Image.Image, shape: Shape) -> None:
    kind, draw = shape.get("shape_type"), ImageDraw.Draw(canvas)
    if kind in ("rle", "polygons"):
        canvas.paste(1, mask=Image.fromarray(_coco_region(shape["points"], *canvas.size)))
        return
    points = _near(shape["points"], *canvas.size)
    if kind == "rectangle":
        draw.rectangle([*points.min(axis=0), *points.max(axis=0)], fill=1)
    elif kind == "circle":
        draw.circle(points[0].tolist(), float(np.hypot(*(points[1] - points[0]))), fill=1)
    elif kind == "mask":
        inside = decode(base64.b64decode(shape["mask"])).any(axis=2)
        canvas.paste(1, (int(points[0, 0]), int(points[0, 1])), Image.fromarray(inside))
    elif len(points) > 2:
        draw.polygon(points.ravel().tolist(), fill=1)


def _coco_region(outline: Any, width: int, height: int) -> np.ndarray:
    from pycocotools import mask

    if isinstance(outline, list):
        polygons = [_near(points, width, height).ravel().tolist() for points in outline if len(points) >= 6]
        if not polygons:
            return np.zeros((height, width), bool)
        outline = mask.merge(mask.frPyObjects(polygons, height, width))
    elif list(outline["size"]) != [height, width]:
        raise ValueError("its size is not the photo's")
    elif isinstance(outline["counts"], list):
        outline = mask.frPyObjects(outline, height, width)
    return mask.decode(outline).astype(bool)


def _near(points: Any, width: int, height: int) -> np.ndarray:
    """Points as rows of x and y. The time to fill a shape grows with its extent, so they must lie near the photo."""
    rows = np.array(points, float).reshape(-1, 2)
    if not (np.abs(rows) <= 4 * max(width, height)).all():
        raise ValueError("a point lies far outside the photo")
    return rows
