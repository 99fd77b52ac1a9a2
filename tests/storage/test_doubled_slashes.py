from support.photos import encoded
from support.tools import needs, refusal

import nbfeed

FILES = {"photos/cat//1.jpg": encoded(1), "photos/dog/2.jpg": encoded(2)}


def test_images_under_a_doubled_slash_are_read():
    needs("fsspec")
    from fsspec.implementations.memory import MemoryFileSystem

    class Bucket(MemoryFileSystem):
        """It lists keys as they are, as an object store does."""

        cachable, store, pseudo_dirs = False, {}, [""]

        def find(self, path, **options):
            return {
                key: self.info(key) for key in self.store if key.startswith(f"/{path.strip('/')}/")
            }

    filesystem = Bucket()
    filesystem.pipe({f"/{key}": content for key, content in FILES.items()})
    photos = nbfeed.images("/photos", filesystem=filesystem)
    x, y = nbfeed.Feed(photos).batch(0)
    assert (x["image"].tolist(), y.tolist()) == (list(FILES.values()), [0, 1])
    assert photos.class_names == {0: "cat", 1: "dog"}


def test_keys_that_pyarrow_cannot_open_are_named(bucket):
    for key, content in FILES.items():
        bucket.put(key, content)
    error = refusal("missing-file", nbfeed.images, bucket / "photos")
    assert "'cat//1.jpg'" in error.message
    assert "s3fs" in error.help
    assert len(nbfeed.images(bucket / "photos//dog")) == 1


def test_a_doubled_slash_right_after_the_folder_is_seen(bucket):
    bucket.put("photos//cat/1.jpg", encoded())
    assert "'/cat/1.jpg'" in refusal("missing-file", nbfeed.images, bucket / "photos").message
