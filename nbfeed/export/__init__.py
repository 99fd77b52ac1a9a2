"""From a source to shards and a schema file, all or nothing: plan the parts, write each, commit."""
