"""Bytes, archives, JSON, tables, Parquet, h5, atomic writes and limits. Nothing here knows of VQA."""
