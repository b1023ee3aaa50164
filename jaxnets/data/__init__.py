"""The input layer: files and in-memory data as typed columns, tokens and ragged arrays. It imports no JAX."""

lazy from jaxnets.data.schema import Column, Fields, Schema
lazy from jaxnets.data.table import Table, read_batches, read_table

__all__ = ["Column", "Fields", "Schema", "Table", "read_batches", "read_table"]
