"""The proxy. Importing this package loads none of the server stack."""
