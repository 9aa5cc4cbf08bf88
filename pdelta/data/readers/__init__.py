"""The file formats behind `pdelta.read_table` (docs/data.md)."""
