"""Installs the peers under build/, and keeps them away from every network but loopback."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "build/peers"
PYTHON = FOLDER / "venv/bin/python"
INGESTR = FOLDER / "venv/bin/ingestr"
# An environment of their own, so that their pins slow down no other peer.
MODELLERS = FOLDER / "modellers"

# ingestr 1.1.22 is the newest whose package holds its binary. It reaches DuckDB through a separate library.
PACKAGES = [
    "dlt[duckdb,postgres,parquet]==1.31.0",
    "adbc-driver-postgresql==1.13.0",
    "connectorx==0.4.6",
    "deltalake==1.8.0",
    "pymysql==1.2.4",
    "sqlalchemy==2.1.10",
    "ingestr==1.1.22",
    "dbos==3.9.0",
    "duckdb==2.0.1",
    "pyarrow==27.0.0",
]
# dbt-core 1.12 downloads a parser from outside the package index while it is installed.
MODELLER_PACKAGES = ["sqlmesh==0.236.3", "dbt-core==1.11.17", "dbt-duckdb==1.12.0", "duckdb==2.0.1"]
LIBDUCKDB = "libduckdb=1.5.1"

DLT_ENVIRONMENT = {
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "DATA_WRITER__DISABLE_COMPRESSION": "true",
    "DATA_WRITER__COMPRESSION": "none",
    "DESTINATION__POSTGRES__CREDENTIALS__PASSWORD": "unused",  # dlt insists on one.
}
INGESTR_ENVIRONMENT = {
    "INGESTR_DISABLE_TELEMETRY": "true",
    "ADBC_DRIVER_PATH": str(FOLDER),
    "LD_LIBRARY_PATH": str(FOLDER / "libduckdb/lib"),
}

_ISOLATED = "LOADBAY_BENCH_ISOLATED"


def prepare() -> None:
    """Installs the peers, then starts this command again in a network namespace of its own."""
    if _ISOLATED in os.environ:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        return
    if missing := [program for program in ("unshare", "ip", "micromamba") if not shutil.which(program)]:
        raise SystemExit(f"The peers need {' and '.join(missing)} on the PATH. --only-loadbay measures without them.")
    _install()
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    os.execvpe("unshare", ["unshare", "--net", *as_user, *sys.orig_argv], os.environ | {_ISOLATED: "1"})


def _install() -> None:
    stamp, wanted = FOLDER / "installed", " ".join([*PACKAGES, *MODELLER_PACKAGES, LIBDUCKDB])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {wanted}", file=sys.stderr)
    conda_forge = ["--override-channels", "--channel", "conda-forge"]
    for command in (
        [sys.executable, "-m", "venv", "--clear", FOLDER / "venv"],
        [PYTHON, "-m", "pip", "install", "--quiet", "--compile", *PACKAGES],
        [sys.executable, "-m", "venv", "--clear", MODELLERS],
        [MODELLERS / "bin/python", "-m", "pip", "install", "--quiet", "--compile", *MODELLER_PACKAGES],
        ["micromamba", "create", "--quiet", "--yes", "--prefix", FOLDER / "libduckdb", *conda_forge, LIBDUCKDB],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    library = FOLDER / "libduckdb/lib/libduckdb.so"
    (FOLDER / "duckdb.toml").write_text(f'[Driver]\nentrypoint = "duckdb_adbc_init"\nshared = "{library}"\n')
    stamp.write_text(wanted)
