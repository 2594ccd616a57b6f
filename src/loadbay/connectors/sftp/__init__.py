"""Folders on an SSH server."""

from loadbay.connectors.sftp.store import SftpStore

locate = SftpStore.locate
