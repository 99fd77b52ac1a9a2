"""A folder of images, with classes by subfolder or with COCO or Pascal VOC annotations."""
