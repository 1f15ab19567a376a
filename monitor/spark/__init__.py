"""Decoding, joining and summarising for one model on Spark. Only `query` and `session` import pyspark."""
