"""Prefixes in a bucket of S3, or of a service that speaks its protocol."""

from loadbay.connectors.s3.store import S3Store

locate = S3Store.locate
