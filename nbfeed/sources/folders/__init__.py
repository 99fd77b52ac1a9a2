"""A folder of images, with classes by subfolder, masks, or COCO, Pascal VOC or YOLO labels."""
