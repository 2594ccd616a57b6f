"""dbos_steps.py COUNT: one workflow of that many checkpointed steps, on DBOS's default of SQLite."""

import sqlite3
import sys

from dbos import DBOS

count = int(sys.argv[1])
database = sqlite3.connect("target.db", check_same_thread=False)
DBOS(config={"name": "bench", "system_database_url": "sqlite:///dbos.sqlite", "enable_otlp": False})


@DBOS.step()
def step():
    return database.execute("select 1").fetchone()[0]


@DBOS.workflow()
def chain():
    return sum(step() for _ in range(count))


DBOS.launch()
done = chain()
DBOS.destroy()
sys.exit(done != count)
