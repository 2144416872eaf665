"""A bank in a PostgreSQL database. Importing this package's modules needs the postgres extra."""
