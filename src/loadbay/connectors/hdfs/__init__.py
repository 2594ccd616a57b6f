"""Folders in HDFS."""

from loadbay.connectors.hdfs.store import HdfsStore

locate = HdfsStore.locate
