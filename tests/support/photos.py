"""Small images, and folders of them with annotations."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

BOX = "image/object/bbox/"
LABEL, TEXT = "image/object/class/label", "image/object/class/text"


def picture(seed=0, size=(40, 30), mode="RGB"):
    """Smooth, as a photo is, and another for each seed."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 4), np.uint8)
    image = Image.fromarray(coarse if "A" in mode else coarse[:, :, :3])
    return image.resize(size, Image.Resampling.BICUBIC).convert(mode)


def encoded(seed=0, size=(40, 30), kind="jpeg", mode="RGB", **options):
    buffer = io.BytesIO()
    picture(seed, size, mode).save(buffer, kind, **options)
    return buffer.getvalue()


def put(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data if isinstance(data, bytes) else data.encode())
    return str(path)


def class_folders(each=6, root="photos", classes=("cat", "dog"), seed=0):
    for number, name in enumerate(classes):
        for n in range(each):
            put(f"{root}/{name}/{n}.jpg", encoded(seed + 100 * number + n, (40 + n, 30)))
    return root


def coco(images, boxes, categories=((3, "cat"), (7, "dog"))):
    """`images` holds `(file, width, height)`, and `boxes` holds `(image's place, id, bbox)`."""
    document = {
        "images": [
            {"id": 10 + n, "file_name": file, "width": width, "height": height}
            for n, (file, width, height) in enumerate(images)
        ],
        "annotations": [{"image_id": 10 + n, "category_id": c, "bbox": b} for n, c, b in boxes],
        "categories": [{"id": label, "name": name} for label, name in categories],
    }
    return put("coco.json", json.dumps(document))


def voc(filename, *objects, size=(40, 30)):
    """Each object is `(name, xmin, ymin, xmax, ymax)`."""
    box = (
        "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
        "<ymax>{}</ymax></bndbox></object>"
    )
    return (
        f"<annotation><filename>{filename}</filename><size><width>{size[0]}</width>"
        f"<height>{size[1]}</height></size>{''.join(box.format(*o) for o in objects)}</annotation>"
    )
