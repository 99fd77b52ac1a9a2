"""TFRecord files and the Examples in them: the codecs, the schema, and reading."""
