"""From a feed to shards and a schema file, all or nothing."""
