"""The store in a PostgreSQL database, which replicas on many machines can share."""
