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


def shapes(seed=0, size=(40, 30), classes=(0, 6, 7)):
    """A mask with an ellipse of each class on a background of the first."""
    rng, (rows, columns) = np.random.default_rng(seed), np.mgrid[: size[1], : size[0]]
    mask = np.full(size[::-1], classes[0])
    for place, label in enumerate(classes[1:], 1):
        x, y = place / len(classes), rng.uniform(0.35, 0.65)
        mask[np.hypot(columns / size[0] - x, rows / size[1] - y) < rng.uniform(0.2, 0.26)] = label
    return mask.astype(np.uint8 if max(classes) < 256 else np.uint16)


def mask_file(values, kind="png", mode="P", **options):
    """The mask `values` as a file. With the mode P, each has a colour unlike its number."""
    image, buffer = Image.fromarray(values), io.BytesIO()
    if mode == "P":
        image.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    elif mode is not None:
        image = image.convert(mode)
    image.save(buffer, kind, **({"optimize": False} | options))
    return buffer.getvalue()


def segmentation_folder(count=3, root="data", size=(40, 30), classes=(0, 6, 7)):
    """Writes `images` and `masks` under `root`, and returns the masks' values."""
    masks = [shapes(n, size, classes) for n in range(count)]
    for n, mask in enumerate(masks):
        put(f"{root}/images/{n}.jpg", encoded(n, size))
        put(f"{root}/masks/{n}.png", mask_file(mask))
    return np.array(masks)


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
