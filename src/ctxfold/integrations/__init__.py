"""Adapters for SDKs and frameworks. Importing one of these modules must not import another's library."""
